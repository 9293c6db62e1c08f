"""Damaged input ends in rows or in a message, and input past a limit in a quick refusal."""

import random

import pytest

from tests.support import SMOLLM, chat

CALL = {"id": "1", "function": {"name": "f", "arguments": '{"a": 1}'}}
SEEDS = [
    chat(
        "q",
        '{"name": "f", "arguments": {}}',
        "r",
        "a",
        roles=["human", "function_call", "observation", "gpt"],
    )
    | {"tools": '[{"name": "f"}]', "system": "s"},
    {
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": "q"}], "name": "n"},
            {"role": "assistant", "content": "a", "tool_calls": [CALL], "reasoning_content": "r"},
            {"role": "tool", "content": "r", "tool_call_id": "1"},
            {"role": "assistant", "content": "a", "weight": 1},
        ]
    },
    {"instruction": "q", "input": "x", "output": "a", "history": [["q", "a"]]},
    {"instruction": "q", "instances": [{"input": "x", "output": "a"}]},
    {
        "prompt": [{"role": "user", "content": "q"}],
        "completion": [{"role": "assistant", "content": "a"}],
    },
    {"context": "c", "question": "q", "answers": {"text": ["a"]}},
    {"ctx_a": "a", "ctx_b": "b", "endings": ["e"], "label": 0},
    {"images": [], "texts": [{"user": "q", "assistant": "a"}]},
    {"text": "t"},
]
ODD = [
    None,
    True,
    7,
    1e400,
    float("nan"),
    10**30,
    "",
    " ",
    "[",
    "{}",
    "\0",
    [],
    [[]],
    {},
    {"": None},
    ["a"],
]


def mutated(value, rng):
    if isinstance(value, dict | list) and value and rng.random() < 0.8:
        value = value.copy()
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if rng.random() < 0.15:
            del value[key]
        else:
            value[key] = mutated(value[key], rng)
        return value
    return rng.choice(ODD)


@pytest.mark.parametrize(
    "settings", [{}, {"compat": True}, {"template": "llama2"}, {"tokenizer": SMOLLM}]
)
def test_every_odd_record_is_accounted_for(converted, settings):
    rng = random.Random(0)
    records = [
        mutated(mutated(seed, rng), rng) if n % 2 else mutated(seed, rng)
        for seed in SEEDS
        for n in range(400)
    ]
    result = converted(records, skip_bad=True, seq_length=64, dedup=True, **settings)
    counts = result.manifest.counts
    assert counts.read == counts.kept + len(result.rejects) >= len(records)
    assert counts.kept > 10 and counts.dropped["malformed"] > 1000
