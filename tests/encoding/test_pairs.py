"""Preference pairs: every shape, one prompt for both sides, and cuts that keep it so."""

import json
import random

import pytest

from converters import MindshardError
from converters.readers import open_shards
from tests.encoding.jinja_support import chatml, said
from tests.support import DEMO, chat

EOS = 2
HISTORY = [said("user", "q1"), said("assistant", "a1"), said("user", "q2")]
GOOD, BAD = said("assistant", "good"), said("assistant", "bad one")
TRANSCRIPT = "\n\nHuman: q1\n\nAssistant: a1\n\nHuman: q2\n\nAssistant: "
ONE_QUESTION = {
    "LLaMA-Factory's Alpaca": {
        "instruction": "q2",
        "input": "",
        "chosen": "good",
        "rejected": "bad one",
    },
    "TRL's strings": {"prompt": "q2", "chosen": "good", "rejected": "bad one"},
    "CValues": {"prompt": "q2", "pos_resp": "good", "neg_resp": "bad one"},
    "Orca": {"system": "", "question": "q2", "chosen": "good", "rejected": "bad one"},
    "UltraFeedback": {"prompt": "q2", "chosen": [HISTORY[2], GOOD], "rejected": [HISTORY[2], BAD]},
}
WITH_HISTORY = {
    "LLaMA-Factory's ShareGPT": chat("q1", "a1", "q2")
    | {"chosen": {"from": "gpt", "value": "good"}, "rejected": {"from": "gpt", "value": "bad one"}},
    "Alpaca's history": ONE_QUESTION["LLaMA-Factory's Alpaca"] | {"history": [["q1", "a1"]]},
    "TRL's lists": {"prompt": HISTORY, "chosen": [GOOD], "rejected": [BAD]},
    "TRL with no prompt": {"chosen": [*HISTORY, GOOD], "rejected": [*HISTORY, BAD]},
    "in a table": {"chosen": json.dumps([*HISTORY, GOOD]), "rejected": json.dumps([*HISTORY, BAD])},
    "ms-swift": {"messages": [*HISTORY, GOOD], "rejected_response": "bad one"},
    "ms-swift's messages": {"messages": [*HISTORY, GOOD], "rejected_messages": [*HISTORY, BAD]},
    "LLaMA-Factory v1": {"chosen_messages": [*HISTORY, GOOD], "rejected_messages": [*HISTORY, BAD]},
    "HH-RLHF": {"chosen": TRANSCRIPT + "good", "rejected": TRANSCRIPT + "bad one"},
    "HH-RLHF's prompt apart": {"prompt": TRANSCRIPT, "chosen": " good", "rejected": " bad one"},
    "HH-RLHF's prompt twice": {
        "prompt": "q2",
        "chosen": TRANSCRIPT + "good",
        "rejected": TRANSCRIPT + "bad one",
    },
    "hh_rlhf_cn": {
        "context": [
            {"role": role, "text": text}
            for role, text in (("human", "q1"), ("assistant", "a1"), ("human", "q2"))
        ],
        "chosen": {"role": "assistant", "text": "good"},
        "rejected": {"role": "assistant", "text": "bad one"},
    },
}


def pair(prompt, chosen, rejected):
    return {"prompt": prompt, "chosen": chosen, "rejected": rejected}


def sides(row):
    """For each side: the tokens before its first scored one, those scored, and any after them."""
    found = []
    for side in ("chosen", "rejected"):
        ids, mask = (row[f"{side}_{name}"] for name in ("input_ids", "loss_mask"))
        assert row[f"{side}_labels"] == ids
        first, length = mask.index(1), sum(row[f"{side}_attention_mask"])
        end = first + sum(mask)
        assert all(mask[first:end]) and all(row[f"{side}_attention_mask"][:length])
        found.append((ids[:first], ids[first:end], ids[end:length]))
    return found


def baichuan2(*texts):
    return [t for n, text in enumerate(texts) for t in (195 + n % 2, *DEMO.encode(text))] + [196]


@pytest.mark.parametrize("shape", [*ONE_QUESTION, *WITH_HISTORY])
def test_every_shape(converted, shape):
    result = converted([(ONE_QUESTION | WITH_HISTORY)[shape]], target="paired", strict=True)
    prompt = baichuan2("q2") if shape in ONE_QUESTION else baichuan2("q1", "a1", "q2")
    [row] = result.rows
    assert sides(row) == [(prompt, [*DEMO.encode(text), EOS], []) for text in ("good", "bad one")]
    assert {len(values) for values in row.values()} == {257} and len(row) == 8


def test_the_common_start_of_two_texts_and_named_fields(converted):
    expected = converted([pair("The sky is", " blue.", " black.")], target="paired").rows
    whole = {"chosen": "The sky is blue.", "rejected": "The sky is black."}
    assert converted([whole], target="paired").rows == expected
    named = {"ask": "The sky is", "win": " blue.", "lose": " black."}
    fields = {"question": "ask", "chosen": "win", "rejected": "lose"}
    assert converted([named], target="paired", fields=fields, strict=True).rows == expected


def test_no_prompt_and_no_answer_is_made_up_in_silence(converted):
    by_chance = {"chosen": "我认为应该去", "rejected": "我不知道"}
    assert converted([by_chance], target="paired").manifest.counts.notes == {"prompt_guessed": 1}
    as_python = pair("q", str([HISTORY[0], GOOD]), str([HISTORY[0], BAD]))
    for record, problem in (
        (by_chance | {"prompt": None}, "null"),
        (as_python, "as Python writes"),
    ):
        with pytest.raises(MindshardError, match=problem):
            converted([record], target="paired")
    beside = converted(
        [{"instruction": "q", "output": "x", "chosen": "a", "rejected": "b"}], target="paired"
    )
    assert beside.rows == converted([pair("q", "a", "b")], target="paired").rows
    assert "'output'" in beside.manifest.warnings[0]


def test_both_answers_are_rewritten(converted):
    settings = {"replace": [{"pattern": "X", "by": "y"}], "affixes": {"answer": ["<", ">"]}}
    result = converted([pair("X", "aX", "bX")], target="paired", **settings)
    assert result.rows == converted([pair("y", "<ay>", "<by>")], target="paired").rows


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (chat("q", "a"), "unpaired"),
        ({"text": "a"}, "unpaired"),
        (pair("q", "a", ""), "unpaired"),
        (pair("q", "a", " "), "no_answer"),
        (pair("q", "", "b"), "no_answer"),
        (pair("q", "a", "a"), "equal_sides"),
        (pair("q", "长" * 300 + "a", "长" * 300 + "b"), "equal_sides"),
        (pair("长" * 300, "a", "b"), "no_answer"),
        ({"chosen": [*HISTORY, GOOD], "rejected": [HISTORY[0], BAD]}, "prompts_differ"),
        (pair(HISTORY[:1], [*HISTORY[1:], GOOD], [BAD, HISTORY[2], GOOD]), "prompts_differ"),
        (
            {"chosen": TRANSCRIPT + "a", "rejected": TRANSCRIPT.replace("a1", "b") + "a"},
            "prompts_differ",
        ),
        ({"messages": [*HISTORY, GOOD], "chosen": "a", "rejected": "b"}, "no_answer"),
        ({"messages": HISTORY, "rejected_response": "b"}, "no_answer"),
    ],
)
def test_what_is_no_usable_pair_is_dropped_with_a_warning(converted, record, reason):
    manifest = converted([pair("q", "a", "b"), record], target="paired").manifest
    assert manifest.counts.dropped == {reason: 1} and reason in manifest.warnings[0]


@pytest.mark.parametrize("truncate", ["right", "left", "drop", "turns"])
@pytest.mark.parametrize("limits", [{}, {"max_prompt_tokens": 6, "max_answer_tokens": 30}])
def test_a_cut_leaves_one_prompt(converted, truncate, limits):
    rng = random.Random(0)
    texts = [
        ["".join(rng.choices("你好天气", k=rng.randint(1, 26))) for _ in "qcr"] for _ in range(200)
    ]
    records = [pair(*three) for three in texts] + [pair("q", "a", "b")]
    result = converted(records, target="paired", seq_length=23, truncate=truncate, **limits)
    expected = []
    for question, *answers in [*texts, ("q", "a", "b")]:
        prompt, answers = baichuan2(question), [[*DEMO.encode(text), EOS] for text in answers]
        is_cut = len(prompt) > limits.get("max_prompt_tokens", 99) or max(map(len, answers)) > 30
        if limits:
            prompt = prompt[-6:] if truncate == "left" else prompt[:6]
            answers = [answer[:30] for answer in answers]
        excess = max(0, len(prompt) + max(map(len, answers)) - 24)
        if truncate == "left":
            prompt = prompt[excess:]
        answers = [answer[: max(0, 24 - len(prompt))] for answer in answers]
        is_refused = truncate in ("drop", "turns") and (excess or (limits and is_cut))
        if prompt and all(answers) and answers[0] != answers[1] and not is_refused:
            expected.append([(prompt, answer, []) for answer in answers])
    assert [sides(row) for row in result.rows] == expected


def test_a_template_that_changes_the_prompt_for_one_answer(converted, stand_in):
    folder = stand_in("{{ 'Think hard. ' if messages[-1].thinking }}" + chatml("{{ m.content }}"))
    records = [pair(HISTORY, [GOOD | more], [BAD]) for more in ({}, {"reasoning": "r"})]
    result = converted(records, tokenizer=folder, target="paired")
    assert result.manifest.counts.dropped == {"prompts_differ": 1}


def test_dedup_and_splits(converted):
    records = [pair(f"q{n}", "a", rejected) for n in range(20) for rejected in ("b", "c", "b")]
    result = converted(records, target="paired", dedup=True, validation=10)
    assert result.manifest.counts.dropped == {"duplicate": 20}
    train, validation = (
        set((open_shards(result.folder, split).samples["record"] - 1) // 3)
        for split in ("train", "validation")
    )
    assert (len(train), len(validation)) == (15, 5) and not train & validation


@pytest.mark.parametrize(
    "settings", [{"train": "each"}, {"train": "everything"}, {"padding": "random"}]
)
def test_an_option_that_pairs_would_ignore_is_refused(converted, settings):
    with pytest.raises(MindshardError, match=f"--{next(iter(settings))}"):
        converted([pair("q", "a", "b")], target="paired", **settings)
