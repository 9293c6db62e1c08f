"""`--dedup-near`, judged by the exact Jaccard similarity of sets of 5-grams."""

import json
import random
import re

import numpy as np
import pytest

from converters import MindshardError
from converters.cleaning.near_duplicates import find_originals, similarity
from converters.cleaning.signatures import signatures_of
from converters.core.conversation import Conversation, Document, Message
from tests.encoding.jinja_support import tool
from tests.support import chat, invoke, tree, write_jsonl
from tools.kill_test import run


def chinese(rng, length):
    return "".join(chr(rng.randrange(0x4E00, 0x5800)) for _ in range(length))


def changed(rng, text, count):
    letters = list(text)
    for place in rng.sample(range(len(text)), count):
        letters[place] = chr(rng.randrange(0x6000, 0x9000))
    return "".join(letters)


def jaccard(one, other):
    first, second = ({text[n : n + 5] for n in range(len(text) - 4)} for text in (one, other))
    return len(first & second) / len(first | second)


def resemblances(result):
    """For each dropped record, the one that its reject names."""
    near = (entry for entry in result.rejects if entry["reason"] == "near_duplicate")
    return {e["record"]: int(re.search(r", record (\d+) ", e["detail"])[1]) for e in near}


@pytest.mark.parametrize("length", [12, 60, 400, 40_000])
def test_signatures_estimate_jaccard(length):
    rng, count = random.Random(length), min(300, 400_000 // length)
    texts = [chinese(rng, length) for _ in range(count)]
    others = [changed(rng, text, rng.randint(0, length // 8)) for text in texts]
    signatures = signatures_of([Document(text) for text in texts + others])
    found = similarity(signatures, np.arange(count), np.arange(count) + count) / 100
    errors = found - [jaccard(*pair) for pair in zip(texts, others, strict=True)]
    assert abs(errors.mean()) < 0.025 and errors.std() < 0.06
    assert (signatures[:1] == signatures_of([Document(texts[0])])).all()  # whatever is beside it


def test_the_first_of_each_cluster_stays_and_is_named(converted):
    rng = random.Random(0)
    texts = [(chinese(rng, 40), chinese(rng, 160)) for _ in range(200)]
    numbers = [rng.randrange(200) for _ in range(500)]
    records = [chat(texts[n][0], changed(rng, texts[n][1], 1)) for n in numbers]
    result = converted(records, dedup_near=True, seq_length=32, truncate="left", strict=True)
    firsts = {place: numbers.index(n) + 1 for place, n in enumerate(numbers, 1)}
    assert resemblances(result) == {copy: first for copy, first in firsts.items() if copy != first}


def test_what_resembles_only_a_dropped_record_stays(converted):
    rng = random.Random(0)
    text = chinese(rng, 2000)
    first, second, third = ({"text": text[start : start + 1000]} for start in (0, 120, 240))
    assert (
        jaccard(first["text"], third["text"]) < 0.62 < 0.78 < jaccard(first["text"], second["text"])
    )
    assert resemblances(converted([first, second, third, third], dedup_near=True)) == {2: 1, 4: 3}
    lower = converted([first, second, third], dedup_near=True, near_threshold=0.5)
    assert resemblances(lower) == {2: 1, 3: 1}
    with pytest.raises(MindshardError, match="is for --dedup-near"):
        converted([first], near_threshold=0.5)


def test_what_is_only_shared_makes_nothing_similar(converted):
    rng = random.Random(0)
    long, tools = chinese(rng, 2000), [tool("f", x={"description": chinese(rng, 2000)})]
    records = [chat(chinese(rng, 3), "好") | {"system": long, "tools": tools} for _ in range(50)]
    records += [chat(long + chinese(rng, 5), chinese(rng, 12)) for _ in range(50)]
    records += [chat(chinese(rng, 1), chinese(rng, 1)) for _ in range(400)]
    assert converted(records, dedup_near=True, truncate="left").manifest.counts.dropped == {}


def test_the_same_words_about_other_images_differ():
    items = [
        Conversation([Message("user", "What?", images=(image,)), Message("assistant", "A cat.")])
        for image in (b"one", b"two", b"one")
    ]
    alike = similarity(signatures_of(items), np.array([0, 0]), np.array([1, 2]))
    assert alike[0] < 10 and alike[1] == 100


def test_a_held_out_record_wins_and_a_records_samples_go_together(converted):
    rng = random.Random(0)
    texts = [chinese(rng, 50) for _ in range(4)]
    copy = chat(*texts[:3], changed(rng, texts[3], 1))
    data = {"train": [chat("q", "a"), chat(*texts)], "validation": [copy]}
    result = converted(data, dedup_near=True, target="seq2seq", train="each")
    assert [(split.samples) for split in result.manifest.splits.values()] == [1, 2]
    assert resemblances(result) == {2: 1} and len(result.rejects) == 1


def test_the_bytes_do_not_depend_on_the_workers_and_the_report_shows_pairs(tmp_path):
    rng = random.Random(0)
    texts = [chinese(rng, 300) for _ in range(600)]
    records = [chat("<b>", text) for text in texts] + [chat("<b>", texts[0] + "&")] * 2500
    data = write_jsonl(tmp_path / "in.jsonl", records)
    for workers in (1, 2):
        options = "--tokenizer=demo", "--seq-length=1024", "--dedup-near", f"--workers={workers}"
        _, printed = run(["convert", str(data), *options, f"--output={tmp_path}/{workers}"])
        assert "2,500 dropped" in printed and "Traceback" not in printed
    assert tree(tmp_path / "1") == tree(tmp_path / "2")
    invoke("report", tmp_path / "1", "--output", tmp_path / "report.html")
    section = (
        (tmp_path / "report.html")
        .read_text("utf-8")
        .partition('id="near"')[2]
        .partition("</section>")[0]
    )
    assert "Kept: record 1 of" in section and "Dropped: record 601 of" in section
    assert "<mark>&amp;</mark>" in section and "<b>" not in section


@pytest.mark.parametrize(
    "name",
    [
        "alpaca/alpaca_zh_demo.json",
        "belle/Belle_open_source_1k.json",
        "belle/belle_chat_ramdon_first1k.json",
        "belle/belle_school_math_dev1K.json",
        "dialog/kdconv_belle_shape.jsonl",
    ],
)
def test_real_corpora(converted, assets, name):
    text, rng = (assets / "corpora" / name).read_text("utf-8"), random.Random(0)
    records = json.loads(text) if text[0] == "[" else list(map(json.loads, text.splitlines()))
    dialogues = {
        tuple(turn["value"] for turn in r["conversations"])
        if "conversations" in r
        else (r["instruction"] + r["input"], r["output"]): None
        for r in records
    }
    copies = []
    for texts in dialogues:
        whole = "".join(texts)
        letters = iter(changed(rng, whole, max(1, round(len(whole) / 100))))
        copies.append(["".join(next(letters) for _ in text) for text in texts])
    records = [chat(*texts) for texts in (*dialogues, *copies)]
    result = converted(records, dedup_near=True, seq_length=4096, workers=1)
    dropped, count = resemblances(result), len(dialogues)
    assert sum(record <= count for record in dropped) < 0.005 * count
    assert sum(dropped.get(count + n) == n for n in range(1, count + 1)) >= 0.95 * count


def test_other_inputs_and_other_rejected_answers_are_kept(converted):
    rng = random.Random(0)
    long, inputs = chinese(rng, 150), [chinese(rng, 10) for _ in range(60)]
    tasks = [{"instruction": long, "input": text, "output": "是"} for text in inputs]
    assert resemblances(converted([*tasks, tasks[7]], dedup_near=True, seq_length=1024)) == {61: 8}
    answers = [("好", "太糟糕"), ("好", "差"), ("太糟糕", "好")]
    pairs = [{"prompt": long, "chosen": good, "rejected": bad} for good, bad in answers * 2]
    result = converted(pairs, dedup_near=True, target="paired", seq_length=1024)
    assert resemblances(result) == {4: 1, 5: 2, 6: 3}

    joined = [chat(long + chinese(rng, 18), "是") for _ in range(60)]
    [warning] = converted(joined, dedup_near=True, seq_length=1024).manifest.warnings
    assert "loose copies" in warning


def test_no_exact_copy_stays_among_questions_about_one_passage(converted):
    rng = random.Random(0)
    passages = [chinese(rng, 3000) for _ in range(100)]
    records = [chat(text + chinese(rng, 6), answer) for text in passages for answer in "是否"]
    result = converted(records * 2, dedup_near=True, truncate="left", workers=1)
    assert resemblances(result) == {200 + number: number for number in range(1, 201)}


@pytest.mark.parametrize(("passages", "answers_recur"), [(20, True), (1, False)])
def test_nor_does_an_inexact_copy(passages, answers_recur):
    rng, count = random.Random(0), 600 // passages
    answers = [chinese(rng, 20) for _ in range(count)]
    texts = [chinese(rng, 500) for _ in range(passages)]
    pairs = [(text + chinese(rng, 8), answer) for text in texts for answer in answers]
    pairs += [(changed(rng, q, 2), a if answers_recur else changed(rng, a, 1)) for q, a in pairs]
    items = [Conversation([Message("user", q), Message("assistant", a)]) for q, a in pairs]
    found = find_originals(signatures_of(items), np.arange(1200), 0.7)
    assert found.tolist() == [*range(600)] * 2
