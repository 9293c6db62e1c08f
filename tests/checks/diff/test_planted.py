"""Differences of known kinds and counts, and what must never pass for agreement."""

import random

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from converters import diff
from converters.checks.diff.hunks import token_hunks
from converters.checks.diff.sample import sample_of
from tests.checks.diff.support import (
    BOT,
    NEWLINE,
    counts,
    dialogues,
    kinds,
    parquet,
    rows_of,
)


@pytest.fixture
def compared(tmp_path):
    def run(a, b):
        b = random.Random(0).sample(b, len(b))
        return diff(*(parquet(tmp_path / f"{n}.parquet", rows_of(s)) for n, s in enumerate((a, b))))

    return run


def train_newlines(ids, labels):
    return ids, [i if i == NEWLINE else label for i, label in zip(ids, labels, strict=True)]


def open_answer(ids, labels):
    at = ids.index(BOT) + 1
    return [*ids[:at], 7, 8, *ids[at:]], [*labels[:at], -100, -100, *labels[at:]]


def change_answer(ids, labels):
    at = ids.index(BOT) + 3
    return tuple([*own[:at], ids[at] + 5000, *own[at + 1 :]] for own in (ids, labels))


def cut(ids, labels):
    end = ids.index(BOT) + 4
    return ids[:end], labels[:end]


@pytest.mark.parametrize("seed", range(3))
def test_each_planted_kind_is_counted(compared, seed):
    a = dialogues(200, seed)
    plants = [train_newlines] * 50 + [open_answer] * 30 + [change_answer] * 20 + [cut] * 10
    b = [plant(*sample) for plant, sample in zip(plants, a, strict=False)]
    result = compared(a, b + a[110:193] + dialogues(4, seed + 100))
    assert counts(result) == (83, 50, 60, 7, 4)
    assert kinds(result) == [
        ('B also trains "[5]" at the end of an answer', 50),
        ('B also has "[7][8]" before an answer, untrained', 30),
        ("The tokens differ in an answer", 20),
        ("A has more tokens at the end", 10),
        ("Only A has the sample, or this copy of it", 7),
        ("Only B has the sample, or this copy of it", 4),
    ]
    example = result.differences[2].example
    ids, _ = a[example.a.row]
    assert example.a.start == example.b.start == ids.index(BOT) + 3
    assert (example.a.ids, example.b.ids) == ([ids[example.a.start]], [ids[example.a.start] + 5000])


def test_a_sample_with_several_differences_counts_once_and_under_each_kind(compared):
    a = dialogues(500)  # more than are surveyed
    b = [open_answer(*train_newlines(ids[1:], labels[1:])) for ids, labels in a]
    result = compared(a, b)
    assert counts(result) == (0, 0, 500, 0, 0)
    assert sorted(kinds(result)) == [
        ('A also has "[1]" at the start, untrained', 500),
        ('B also has "[7][8]" before an answer, untrained', 500),
        ('B also trains "[5]" at the end of an answer', 500),
    ]


def test_near_copies_find_their_own_partners(compared):
    a = [
        ([*ids, BOT, 6000 + n, 7000 + n], [-100] * (len(ids) + 1) + [6000 + n, 7000 + n])
        for ids, _ in dialogues(20)
        for n in range(5)
    ]
    result = compared(a, [open_answer(*sample) for sample in a])
    assert kinds(result) == [('B also has "[7][8]" in a prompt, untrained', 100)]


def test_an_answer_that_quotes_its_prompt_is_not_aligned_with_it(compared):
    quote, answer = [40, 41, 42, 43], [50, 51, 40, 41, 42, 43, 52, 53, 54, 55, 56]
    prompt = [*range(10, 30), *quote, *range(60, 90)]
    a = [([*prompt, BOT, *answer], [-100] * (len(prompt) + 1) + answer)]
    b = [([*prompt[:20], BOT, *answer[:-1]], [-100] * 21 + answer[:-1])]
    assert [kind for kind, _ in kinds(compared(a, b))] == [
        "A has more tokens at the end",
        "A has more tokens in a prompt",
    ]


def test_repeats_count_as_often_as_they_occur(compared):
    x, y = dialogues(2)
    assert counts(compared([x, x, x, y], [x, y, y, y])) == (2, 0, 0, 2, 2)
    assert counts(compared([x] * 100, [train_newlines(*x)] * 70 + [x] * 20)) == (20, 70, 0, 10, 0)


def test_the_same_ids_under_two_masks_are_matched_by_mask(compared):
    [x] = dialogues(1)
    assert compared([x, train_newlines(*x)], [train_newlines(*x), x]).agree


def test_any_one_changed_token_or_label_is_found(compared):
    a, b = [], []
    for place, (ids, labels) in enumerate(dialogues(60), 1):
        a += [(ids, labels)] * 2
        other_ids, other_labels, flipped = list(ids), list(labels), list(labels)
        other_ids[-place] = 9000
        other_labels[-place] = -100 if labels[-place] == -100 else 9000
        flipped[-place] = ids[-place] if labels[-place] == -100 else -100
        b += [(other_ids, other_labels), (ids, flipped)]
    assert counts(compared(a, b)) == (0, 60, 60, 0, 0)


def test_another_label_is_another_mask(compared):
    a = dialogues(5)
    b = [(ids, [*labels[:-1], 2]) for ids, labels in a]
    assert kinds(compared(a, b)) == [('A has nothing as the label where B has "[2]"', 5)]


def test_empty_sides_do_not_agree(tmp_path):
    table = pyarrow.table({"input_ids": pyarrow.array([], pyarrow.list_(pyarrow.int32()))})
    pyarrow.parquet.write_table(table, empty := tmp_path / "empty.parquet")
    result = diff(empty, empty)
    assert (result.agree, result.faults) == (False, ["A has no samples.", "B has no samples."])
    full = parquet(tmp_path / "full.parquet", rows_of(dialogues(3)))
    assert counts(diff(empty, full)) == (0, 0, 0, 0, 3)


def test_the_edits_turn_one_sample_into_the_other():
    rng = np.random.default_rng(0)
    for _ in range(500):
        a, b = (rng.integers(0, 3, rng.integers(1, 30)) for _ in "ab")
        rebuilt, done = [], 0
        for edit in token_hunks(sample_of(a, a, 0), sample_of(b, b, 0)):
            assert edit.a.start >= done and len(rebuilt) + edit.a.start - done == edit.b.start
            rebuilt += [*a[done : edit.a.start], *b[edit.b]]
            done = edit.a.stop
        assert [*rebuilt, *a[done:]] == list(b)
