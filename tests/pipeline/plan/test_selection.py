"""Splits, dedup, mixing, limits, padding, capped packing and mock data."""

import numpy as np
import pytest

from converters import MindshardError
from converters.readers import open_shards
from tests.support import DEMO, chat, write_jsonl

BARE = {"user": "{text}", "answer": "{text}{eos}"}


def numbered(numbers):
    return [chat("问", str(number)) for number in numbers]


def answers(result, split="train"):
    rows = open_shards(result.folder, split)
    return [int(DEMO.decode([int(t) for t in row["labels"] if t > 2])) for row in rows]


def test_splits_by_count_and_ratio_keep_identical_samples_together(converted):
    numbers = [*range(60), *range(20), *range(20)]
    result = converted(numbered(numbers), validation=0.1, test=7)
    train, validation, test = (answers(result, name) for name in ("train", "validation", "test"))
    assert (len(validation), len(test), sorted(train + validation + test)) == (
        10,
        7,
        sorted(numbers),
    )
    assert len(set(train)) + len(set(validation)) + len(set(test)) == 60
    assert train == [number for number in numbers if number in train]
    assert answers(converted(numbered(numbers), validation=0.1, test=7, seed=1), "test") != test
    with pytest.raises(MindshardError, match="leaves none"):
        converted(numbered(numbers), test=100)


def test_own_splits_under_aliases_do_not_leak(converted, tmp_path):
    same = {"instruction": "问", "output": "2"}  # as another form says it
    files = {
        "training": numbered([1, 2, 3, 4]),
        "val": [same, *numbered([4])],
        "testing": numbered([4]),
    }
    sources = [
        {"path": str(write_jsonl(tmp_path / f"{split}.jsonl", records)), "split": split}
        for split, records in files.items()
    ]
    result = converted(None, recipe={"sources": sources})
    assert [answers(result, split) for split in result.manifest.splits] == [[1, 3], [2], [4]]
    assert result.manifest.counts.dropped == {"held_out": 3}


def test_dedup_shuffle_and_limit(converted):
    records = numbered([3, 1, 3, 2, 1, *range(4, 30)])
    result = converted(records, dedup=True)
    assert answers(result) == [3, 1, 2, *range(4, 30)]
    assert [(r["record"], r["reason"]) for r in result.rejects] == [
        (3, "duplicate"),
        (5, "duplicate"),
    ]
    shuffled = answers(converted(records, dedup=True, shuffle=True, shards=3))
    assert sorted(shuffled) == list(range(1, 30)) and shuffled != answers(result)
    assert answers(converted([*records[:4], "never read"], limit=4)) == [3, 1, 3, 2]


@pytest.mark.parametrize(("weights", "shares"), [((1, 1), (50, 50)), ((0.8, 0.2), (80, 20))])
def test_mixing_repeats_no_row_before_its_source_is_used_up(converted, tmp_path, weights, shares):
    own = range(30), range(100, 170)
    sources = [
        {"path": str(write_jsonl(tmp_path / f"{n}.jsonl", numbered(own[n]))), "weight": weights[n]}
        for n in range(2)
    ]
    result = converted(None, recipe={"sources": sources})
    mixed, manifest = answers(result), result.manifest
    assert {number < 100 for number in mixed[:20]} == {True, False}
    for numbers, wanted, share in zip(own, shares, manifest.splits["train"].sources, strict=True):
        drawn = [number for number in mixed if number in numbers]
        rounds = [drawn[start : start + len(numbers)] for start in range(0, wanted, len(numbers))]
        assert len(drawn) == wanted and all(len(set(part)) == len(part) for part in rounds)
        trained = sum(len(DEMO.encode(str(number))) + 1 for number in drawn)
        assert (share.samples, share.distinct, share.trained_tokens) == (
            wanted,
            len(set(drawn)),
            trained,
        )
    assert (manifest.counts.read, manifest.counts.dropped) == (100, {"not_drawn": 70 - shares[1]})


def test_samples_are_compared_as_they_will_be_trained(converted):
    records = [chat("问", "1"), chat("问", "1", "再问"), chat("问", "1!")]
    assert answers(converted(records, dedup=True, replace=[{"pattern": "!"}])) == [1]
    weighted = [chat("问", "1", "问", "2") for _ in range(2)]
    weighted[0]["conversations"][1]["weight"] = 0
    result = converted([*weighted, *numbered([3, 4, 5])], dedup=True, test=2, seed=1)
    assert result.manifest.counts.kept == 5
    assert (2 in answers(result, "test")) == (12 in answers(result, "test"))


def test_filters_say_what_they_need(converted):
    records = [chat("问", "1"), chat("问", "2", "问\n题", "3")]
    assert (
        converted(records, filters=["conversations.2.value matches 问.题"]).rejects[0]["record"]
        == 1
    )
    assert (
        converted(records, filters=["chars(conversations.*.value) > 2"]).rejects[0]["record"] == 1
    )
    with pytest.raises(MindshardError, match=r"record 1: filter .* needs the field 'valeu'"):
        converted(records, filters=["chars(conversations.*.valeu) < 9"])


def test_side_limits(converted):
    question, answer = DEMO.encode("0123456789"), [*DEMO.encode("abcdefghij"), 2]
    limits = {"template": BARE, "max_prompt_tokens": 3, "max_answer_tokens": 4}
    for truncate, prompt in (("right", question[:3]), ("left", question[-3:])):
        result = converted([chat("0123456789", "abcdefghij")], truncate=truncate, **limits)
        assert result.samples == [(prompt + answer[:4], [-100] * 3 + answer[:4])]
    result = converted([chat("0123456789", "a"), chat("0", "a")], truncate="drop", **limits)
    assert result.manifest.counts.dropped == {"too_long": 1}


def test_a_cut_that_takes_the_answers_header_is_warned_of(converted):
    assert converted([chat("问", "答")], max_prompt_tokens=5).manifest.warnings == []
    assert "header" in converted([chat("问" * 9, "答")], max_prompt_tokens=5).manifest.warnings[0]


def test_split_packs_of_prompt_alone_are_warned_of(converted):
    result = converted([chat("问" * 40, "答")], target="packed", seq_length=16, pack_split=True)
    assert [any(row["loss_mask"]) for row in result.rows] == [False, False, True]
    assert "at least 2 train rows" in result.manifest.warnings[0]


@pytest.mark.parametrize("slots", [2, 128])
def test_packs_may_split_samples_and_be_capped(converted, slots):
    records = [chat("问", "答" * length) for length in (3, 20, 1, 9, 2)]
    whole = converted(records, template=BARE).samples
    settings = {"template": BARE, "target": "packed", "seq_length": 8, "pack_slots": slots}
    result = converted(records, pack_split=True, **settings)
    pairs = [p for row in result.rows for p in zip(row["input_ids"], row["labels"], strict=True)]
    expected = [pair for ids, labels in whole for pair in zip(ids, labels[1:], strict=False)]
    assert [pair for pair in pairs if pair != (0, -100)] == expected
    assert slots == 2 or len(result.rows) == -(-len(expected) // 8)
    for pack_split in (True, False):
        capped = converted(records, pack_split=pack_split, max_packs=2, **settings)
        kept = len(set(np.load(capped.folder / "train.samples.npy")["record"]))
        assert len(capped.rows) <= 2 and capped.manifest.counts.dropped == {"over_cap": 5 - kept}
