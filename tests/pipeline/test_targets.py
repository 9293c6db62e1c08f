"""Layouts, truncation, plain text and packing, against rows built by hand."""

import json
import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import yaml

from converters import convert
from converters.layouts.packing import best_fit_decreasing
from tests.support import DEMO, SAMPLE, chat

EOS, IGNORE = 2, -100
BARE = {"user": "{text}", "answer": "{text}{eos}"}


def example(*texts):
    ids, labels = [], []
    for question, answer in zip(texts[::2], texts[1::2], strict=True):
        question, answer = DEMO.encode(question), [*DEMO.encode(answer), EOS]
        ids, labels = ids + question + answer, labels + [IGNORE] * len(question) + answer
    return ids, labels


def padded(values, length, fill):
    return [*values, *[fill] * length][:length]


def test_truncation(converted):
    texts = ["问题", "回答", "再问", "la " * 100]
    (ids, labels), opening = example(*texts), example(*texts[:2])
    records = [chat(*texts), chat(*texts[:2]), chat(*texts[2:])]

    def run(truncate):
        result = converted(records, template=BARE, seq_length=32, truncate=truncate)
        counts = result.manifest.counts
        return result.samples[:2], (counts.cut, counts.tokens_cut, counts.dropped)

    lost = len(ids) - 33 + len(example(*texts[2:])[0]) - 33
    assert run("right") == ([(ids[:33], labels[:33]), opening], (2, lost, {}))
    assert run("left") == ([(ids[-33:], labels[-33:]), opening], (2, lost, {}))
    assert run("turns") == ([opening, opening], (1, len(ids) - len(opening[0]), {"too_long": 1}))
    assert run("drop") == ([opening], (0, 0, {"too_long": 2}))


def test_whole_turns_end_as_a_conversation_does(converted):
    long = chat(*["问题", "回答"] * 2, "问题", "答" * 99)
    short = converted([chat(*["问题", "回答"] * 2)], seq_length=20).samples
    assert converted([long], seq_length=20, truncate="turns").samples == short
    assert short[0][0][-1] == EOS


@pytest.mark.parametrize(
    "settings",
    [{"train": "last"}, {"target": "seq2seq"}, {"target": "paired"}, {"train": "each"}],
    ids=str,
)
def test_whole_turns_never_train_an_answer_that_was_only_history(converted, settings):
    short, long = chat("q", "a"), chat("Q1", "WRONG", "no, try again " * 30, "RIGHT")
    if settings == {"train": "each"}:
        long["conversations"][1]["weight"] = 0
    if settings == {"target": "paired"}:
        for record in (short, long):
            record |= {"chosen": record["conversations"].pop()["value"], "rejected": "b"}
    result = converted([short, long], seq_length=32, truncate="turns", **settings)
    assert [(entry["record"], entry["reason"]) for entry in result.rejects] == [(2, "too_long")]


def unpack(row):
    starts = [0, *row["actual_seq_len"]]
    pieces = [slice(a, b) for a, b in pairwise(starts) if b > a]
    for piece in pieces:
        assert row["position_ids"][piece] == list(range(piece.stop - piece.start))
    samples = [(tuple(row["input_ids"][p]), tuple(row["labels"][p])) for p in pieces]
    return [sample for sample in samples if set(sample[1]) != {IGNORE}]


@pytest.mark.parametrize("seed", range(10))
def test_packing_is_best_fit_decreasing(seed):
    rng = random.Random(seed)
    sizes = [rng.randint(1, rng.choice([10, 50])) for _ in range(200)]
    loads = []
    for size in sorted(sizes, reverse=True):
        fitting = [number for number, load in enumerate(loads) if load + size <= 50]
        if fitting:
            loads[max(fitting, key=loads.__getitem__)] += size
        else:
            loads.append(size)
    assert sorted(np.bincount(best_fit_decreasing(np.array(sizes), 50, 999), sizes)) == sorted(
        loads
    )


def test_the_belle_sample_packs_to_within_a_row_of_the_bound(assets, converted):
    golden = json.loads((assets / "golden/belle_baichuan2_512.json").read_text())
    settings = {"tokenizer": assets / golden["tokenizer"], "seq_length": 4096}
    tokens = sum(len(ids) - 1 for ids, _ in converted(assets / golden["input"], **settings).samples)
    packed = converted(assets / golden["input"], target="packed", **settings)
    assert len(packed.rows) <= -(-tokens // 4096) + 1


@pytest.mark.parametrize("length", range(3, 12))
def test_plain_text_is_joined_with_eos_and_cut_into_rows(converted, length):
    texts = ["今天的天气很好。", "猫", "", "水在多少度结冰？" * 4]
    documents = [[*DEMO.encode(text), EOS] for text in texts if text]
    stream, width = [token for document in documents for token in document], length + 1
    rows = [stream[start : start + width] for start in range(0, len(stream) - 1, width)]
    records = [{"text": text} for text in texts]
    result = converted(records, seq_length=length)
    assert result.rows == [
        {"input_ids": padded(row, width, 0), "labels": padded(row, width, IGNORE)} for row in rows
    ]
    assert result.manifest.counts.dropped == {"empty_text": 1}
    shifted = converted(records, seq_length=length, target="shifted")
    assert [row["labels"] for row in shifted.rows] == [padded(r[1:], length, IGNORE) for r in rows]
    assert shifted.manifest.splits["train"].trained_tokens == sum(len(row) - 1 for row in rows)
    packed = converted(records, seq_length=length, target="packed").rows
    pairs = [pair for row in packed for piece in unpack(row) for pair in zip(*piece, strict=True)]
    assert Counter(pairs) == Counter(p for d in documents for p in pairwise(d))


def test_text_and_dialogues_keep_their_order(converted):
    records = [chat("问", "答"), {"text": "猫"}, chat("问", "好"), {"text": "水"}]
    ids = [row["input_ids"] for row in converted(records, template=BARE, seq_length=5).rows]
    text = [*DEMO.encode("猫"), EOS, *DEMO.encode("水"), EOS]
    assert ids == [
        padded(row, 6, 0) for row in (example("问", "答")[0], text, example("问", "好")[0])
    ]


def test_an_awkward_folder_name_stays_text_in_the_yaml(tmp_path):
    folder = tmp_path / '数据: {a}, "b" #c $pad\n'
    convert(SAMPLE, tokenizer="demo", output=folder, seq_length=64)
    config = yaml.safe_load((folder / "mindformers.yaml").read_text("utf-8"))
    assert config["train_dataset"]["data_loader"]["dataset_dir"] == str(folder / "train")
