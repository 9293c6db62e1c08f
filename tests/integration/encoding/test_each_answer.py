"""`--train each`, template arguments and `--system`, judged by `apply_chat_template`."""

import json
import random
from itertools import pairwise

import pytest

from converters.readers import open_shards
from tests.encoding.jinja_support import call, said, tool
from tests.encoding.test_each_answer import TWO_TURNS
from tests.support import CASES, chat, invoke, mindshard, reference_tokenizer, write_jsonl
from tools.sweep.templates import trl_templates
from tools.sweep.vocabulary import write_model

TOOLS = [tool("tide", port={"type": "string", "description": "Where"})]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """A folder for one of trl's copies of real templates."""
    root = tmp_path_factory.mktemp("models")

    def folder(name):
        if not (root / name).exists():
            [path] = (path for path in trl_templates() if path.stem == name)
            write_model(root / name, path.read_text("utf-8"), tells_stops=False)
        return root / name

    return folder


def random_dialogue(rng):
    def answer(content, **more):
        reasoning = {"reasoning_content": f"r{rng.random()}"} if rng.random() < 0.7 else {}
        return said("assistant", content, **reasoning, **more)

    messages = [said("system", "Be brief.")] * rng.randint(0, 1)
    for turn in range(rng.randint(1, 4)):
        messages.append(said("user", f"q{turn}"))
        for _ in range(rng.choice([0, 0, 1, 2])):
            messages += [answer("", tool_calls=[call("tide", port="North")]), said("tool", "low")]
        messages.append(answer(f"a{rng.random()}"))
    return messages


def at_inference(tokenizer, messages, **arguments):
    """For each answer: the text before it, and its own text through its stop."""
    for end in (n for n, message in enumerate(messages, 1) if message["role"] == "assistant"):
        prompt, whole = (
            tokenizer.apply_chat_template(
                messages[: end - asks], tokenize=False, add_generation_prompt=asks, **arguments
            )
            for asks in (True, False)
        )
        assert whole.startswith(prompt)
        yield prompt, whole[len(prompt) :].removesuffix("\n")


def trained_answers(tokenizer, samples):
    """For each trained run: the text before it, and its own. A token that straddles is trained."""
    for ids, labels in samples:
        on = [label != -100 for label in labels]
        starts = [n for n in range(1, len(ids)) if on[n] and not on[n - 1]]
        for start in starts:
            end = [*on, False].index(False, start)
            assert labels[start:end] == ids[start:end]
            yield tokenizer.decode(ids[:start]), tokenizer.decode(ids[start:end])


def assert_same_answers(found, expected):
    for (before, answer), (prompt, wanted) in zip(found, expected, strict=True):
        assert before + answer == prompt + wanted
        assert prompt.startswith(before) and not prompt[len(before) :].strip()


@pytest.mark.parametrize("name", ["qwen3", "qwen2_5"])
def test_every_answer_is_trained_once_after_its_own_prompt(converted, model, name):
    rng, tokenizer = random.Random(0), reference_tokenizer(model(name))
    dialogues = [random_dialogue(rng) for _ in range(40)]
    records = [{"messages": messages, "tools": TOOLS} for messages in dialogues]
    result = converted(records, tokenizer=model(name), train="each", seq_length=4096)
    expected = [pair for one in dialogues for pair in at_inference(tokenizer, one, tools=TOOLS)]
    assert_same_answers(trained_answers(tokenizer, result.samples), expected)

    # Nothing is stored twice: a sample ends only where the next rendering does not continue it.
    apart = 0
    for one in dialogues:
        texts = ["".join(pair) for pair in at_inference(tokenizer, one, tools=TOOLS)]
        apart += 1 + sum(not b.startswith(a) for a, b in pairwise(texts))
    assert len(result.samples) == apart
    reasonings = sum("reasoning_content" in message for one in dialogues for message in one)
    assert result.manifest.counts.notes.get("reasoning_left_out", 0) == (
        reasonings if name == "qwen2_5" else 0
    )
    assert (result.manifest.counts.read, result.manifest.counts.kept) == (40, 40)


def test_the_real_qwen3(converted, assets):
    folder, rng = assets / "tokenizers/qwen3", random.Random(1)
    tokenizer, dialogues = (
        reference_tokenizer(folder),
        [random_dialogue(rng) for _ in range(20)],
    )
    records = [{"messages": messages} for messages in dialogues]
    result = converted(records, tokenizer=folder, train="each", seq_length=2048)
    expected = [pair for one in dialogues for pair in at_inference(tokenizer, one)]
    assert list(trained_answers(tokenizer, result.samples)) == expected


def test_the_warning_names_the_option_and_the_summary_counts_samples(model, tmp_path):
    data = write_jsonl(tmp_path / "in.jsonl", [{"messages": TWO_TURNS}] * 3)
    command = "convert", data, "--tokenizer", model("qwen3"), "--seq-length", 200, "--output"
    assert "pass --train each" in invoke(*command, tmp_path / "a").stderr
    said_of_each = invoke(*command, tmp_path / "b", "--train", "each", "--strict").stderr
    assert "Samples: 6, from the 3 records" in said_of_each


def test_a_records_samples_stay_in_one_split(converted, model):
    records = [{"messages": [said("user", f"{n}"), *TWO_TURNS[1:]]} for n in range(40)]
    folder = converted(records, tokenizer=model("qwen3"), train="each", validation=0.25).folder
    train, validation = (
        open_shards(folder, split).samples["record"].tolist() for split in ("train", "validation")
    )
    assert (len(train), len(validation)) == (60, 20) and not {*train} & {*validation}


def test_a_lost_sample_is_a_warning_and_whole_turns_keep_what_fits(converted, model):
    long = [*TWO_TURNS[:2], said("user", "long " * 300), TWO_TURNS[3]]
    result = converted([{"messages": long}], tokenizer=model("qwen3"), train="each")
    assert len(result.samples) == 1 and result.rejects[0]["reason"] == "no_answer"
    assert result.manifest.warnings[0].startswith("1 sample was dropped from records")
    assert (
        "record 1" in result.manifest.warnings[0] and "--seq-length" in result.manifest.warnings[0]
    )
    shared = converted([chat("q", "a", "长" * 300, "b")], train="each", truncate="turns")
    assert shared.rows == converted([chat("q", "a")]).rows


def test_without_thinking_the_empty_block_is_prompt(converted, model, tmp_path):
    folder, turns = model("qwen3"), [said("user", "q"), said("assistant", "a")]
    tokenizer, off = reference_tokenizer(folder), {"enable_thinking": False}
    thinking, plain = (list(at_inference(tokenizer, turns, **given)) for given in ({}, off))
    assert plain[0][1] == "a<|im_end|>" and thinking[0][1].startswith("<think>")

    own = write_jsonl(
        tmp_path / "own.jsonl",
        [
            {"messages": turns, "chat_template_kwargs": given}
            for given in (
                off,
                {"enable_thinking": True},
                json.dumps(off),
                {"enable_thinking": None},
            )
        ],
    )
    sources = [{"path": str(own)}, {"path": str(own), "template_args": {"enable_thinking": True}}]
    result = converted(None, recipe={"sources": sources}, tokenizer=folder, template_args=off)
    expected = [plain, thinking, plain, plain, plain, thinking, plain, thinking]
    assert_same_answers(trained_answers(tokenizer, result.samples), [e for [e] in expected])
    assert not result.manifest.warnings
    assert converted(own, tokenizer=folder, dedup=True).manifest.counts.kept == 3


def test_the_flag_takes_json_or_text(stand_in, tmp_path):
    template = "{{ a + 1 }} {{ b }} {{ c[0] }} " + (CASES / "reasoning_key.jinja").read_text()
    folder, data = stand_in(template), write_jsonl(tmp_path / "in.jsonl", [chat("q", "a")])
    flags = [f"--template-arg={pair}" for pair in ("a=1", "b=x=y", 'c=["z"]', "d=1")]
    result = mindshard("convert", data, "--tokenizer", folder, *flags, "--output", tmp_path / "o")
    ids = open_shards(tmp_path / "o")[0]["input_ids"].tolist()
    assert reference_tokenizer(folder).decode(ids).startswith("2 x=y z ")
    assert result.stderr.count("Warning") == 1 and "does not use 'd'" in result.stderr


def test_a_sample_that_two_records_share_is_in_one_split_once(converted, model):
    records = [
        {"messages": [said("user", f"{n}"), *TWO_TURNS[1:end]]} for n in range(30) for end in (2, 4)
    ]
    result = converted(records, tokenizer=model("qwen3"), train="each", dedup=True, validation=0.3)
    rows = [
        row["input_ids"].tobytes()
        for split in ("train", "validation")
        for row in open_shards(result.folder, split)
    ]
    assert len(rows) == len(set(rows)) == 60


@pytest.mark.parametrize(
    ("name", "arguments", "answer", "notes"),
    [
        ("qwen3", {}, said("assistant", "<think>\nr\n</think>\n\na"), {}),
        ("qwen2_5", {}, said("assistant", "<think>\nr\n</think>\n\na"), {}),
        ("gptoss", {}, TWO_TURNS[1], {}),
        ("gptoss", {}, said("assistant", "<think>r</think>a"), {"reasoning_in_text": 1}),
        ("qwen3", {"enable_thinking": False}, TWO_TURNS[1], {"reasoning_while_off": 1}),
        ("qwen3", {"enable_thinking": False}, said("assistant", "<think>\n\n</think>\n\na"), {}),
    ],
)
def test_reasoning_in_the_wrong_place(converted, model, name, arguments, answer, notes):
    records, settings = [{"messages": [TWO_TURNS[0], answer]}], {"template_args": arguments}
    result = converted(records, tokenizer=model(name), seq_length=1024, **settings)
    assert result.manifest.counts.notes == notes
