"""Every text of a record is in its item once, or is named. Nor is a file's grouping lost."""

import copy
import itertools
import json
import random
import re
from dataclasses import replace

import pytest

from converters.core.errors import DroppedRecord, MalformedRecord
from converters.core.recipe import Source
from converters.sources.forms import table
from converters.sources.forms.reader import RecordReader
from tests.support import CASES, chat, write_jsonl

T = "TEXT"  # each becomes a text that occurs nowhere else
QUESTION, ANSWER = {"role": "user", "content": T}, {"role": "assistant", "content": T}
TURNS = [QUESTION, ANSWER]
CALL = {"name": T, "arguments": {"port": T}}
TOOL = {"name": T, "description": T}
RECORDS = [
    {"conversations": [{"from": "human", "value": T}, {"from": "gpt", "value": T}], "system": T},
    {
        "messages": [
            {"role": "user", "content": [{"type": "text", "text": T}, T]},
            ANSWER | {"tool_calls": [{"function": CALL}], "reasoning_content": T},
            {"role": "tool", "content": {"level": T}},
            {"role": "tool_call", "content": json.dumps(CALL)},
        ],
        "tools": [TOOL],
    },
    {"conversation": [{"system": T, "input": T, "output": T}]},
    {"instruction": T, "input": T, "output": T, "history": [[T, T]]},
    {"instruction": f"Human: {T}\nAssistant: {T}\nHuman: {T}\nAssistant:", "output": T},
    {"instruction": T, "input": T, "instances": [{"input": T, "output": T}]},
    {"prompt": [QUESTION], "completion": [ANSWER]},
    {"content": T, "summary": T},
    {"input": T, "target": T},
    {"input": f"<_user>{T}<_bot>{T}<_user>{T}", "output": T},
    {"texts": [{"user": T, "assistant": T}]},
    {"context": T, "question": T, "answers": [{"text": T}]},
    {"ctx_a": T, "endings": [T], "label": 0},
    {"meta_instruction": T, "chat": {"turn_1": {"Human": f"<|Human|>: {T}<eoh>", "MOSS": T}}},
    {"instruction": T, "context": T, "response": T},
    {"question": T, "response": T, "system_prompt": T},
    {"query": T, "response": T},
    {"question": T, "answer": T, "reasoning": T},
    {"prompt": T, "chosen": T, "rejected": T},
    {"input": {"messages": [QUESTION]}, "preferred_output": [ANSWER], "non_preferred_output": T},
    {"text": T},
    {"dialog": [QUESTION, {"role": "bot", "content": T}]},
    {
        "systemInstruction": {"parts": [{"text": T}]},
        "tools": [{"functionDeclarations": [TOOL]}],
        "contents": [
            {"role": "user", "parts": [{"text": T}]},
            {"role": "model", "parts": [{"text": T, "thought": True}, {"functionCall": CALL}]},
        ],
    },
    {
        "toolConfig": {"tools": [{"toolSpec": TOOL}]},
        "messages": [
            {"role": "user", "content": [{"toolResult": {"content": [{"text": T}, {"json": T}]}}]},
            {"role": "assistant", "content": [{"toolUse": {"name": T, "input": {"port": T}}}]},
        ],
    },
    {"input": [QUESTION, {"type": "reasoning", "summary": [{"text": T}]}, ANSWER]},
    {"exchanges": [{"prompt": T, "response": [[T]]}, {"user": T, "chosen": T, "rejected": T}]},
    {"src": [T, T], "tgt": [T, T]},
    {"src": [T], "tgt": [], "response": [[T], [T]], "sort": [1, 0]},
    {"context": [T, T, T], "target": T},
    {"query": T, "answers": json.dumps([CALL]), "tools": [TOOL]},
]
NAMED = [
    ({"src": [T, T], "tgt": [T, T]}, {"question": "src.0", "answer": "tgt.0"}),
    (
        {"root": {"text": T, "replies": [{"text": T, "replies": [{"text": T}]}, {"text": T}]}},
        {"question": "root.text", "answer": "root.replies.0.text"},
    ),
    (
        {"log": [{"who": "user", "said": T}]},
        {"conversation": "log", "role": "who", "content": "said"},
    ),
]
NEW_KEYS = ["novel", "text", "value", "content", "input", "system", "summary", "messages", "json"]


def containers(value):
    if isinstance(value, dict | list):
        yield value
        for inner in value.values() if isinstance(value, dict) else value:
            yield from containers(inner)


def mutate(record, rng):
    """Adds texts, or nests them deeper, at a random place."""
    place = rng.choice(list(containers(record)))
    new = copy.deepcopy(rng.choice([T, T, [T], [T, T], {"text": T}, ANSWER]))
    keys = list(place) if isinstance(place, dict) else range(len(place))
    key = rng.choice(keys) if keys else None
    if key is not None and key not in ("role", "from", "who", "type") and rng.random() < 0.3:
        place[key] = rng.choice([[place[key]], [place[key], T], json.dumps(place[key]), new])
    elif isinstance(place, dict):
        place.setdefault(rng.choice(NEW_KEYS), new)
    else:
        place.append(copy.deepcopy(place[key]) if keys and rng.random() < 0.6 else new)


def with_unique_texts(record):
    numbers = itertools.count()
    return json.loads(re.sub(T, lambda _: f"<{next(numbers)}>", json.dumps(record)))


def texts_in(value, keys=()):
    """Each with the keys above it."""
    if isinstance(value, str) and value[:1] in '[{"':
        value = json.loads(value)
        yield from texts_in(value, keys)
    elif isinstance(value, str):
        yield from ((text, keys) for text in re.findall(r"<\d+>", value))
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from texts_in(inner, (*keys, key.lower()))
    elif isinstance(value, list):
        for inner in value:
            yield from texts_in(inner, keys)


def is_named(keys, usage):
    """A name ends in a key above the text."""
    names = [*usage.unused, *(name for name in usage.harmless if "*" in name)]
    last_keys = {[step for step in name.split(".") if step != "*"][-1] for name in names}
    is_left_out = "rejected_left_out" in [note.code for note in usage.notes]
    sides = {"rejected", "non_preferred_output", "response"} if is_left_out else set()
    return not (last_keys | sides).isdisjoint(keys)


def test_mutated_records_of_every_form():
    rng, forms, read = random.Random(0), set(), 0
    for base, fields in [*((record, {}) for record in RECORDS), *NAMED] * 120:
        record = json.loads(json.dumps(base))
        changes = rng.randrange(3)
        for _ in range(changes):
            mutate(record, rng)
        record = with_unique_texts(record)
        if "ctx_a" in record and '["' in repr(record):  # HellaSwag's marks are in brackets
            continue
        reader = RecordReader(Source(path="", fields=fields), reads_pairs=rng.random() < 0.5)
        try:
            items, usages = zip(*map(reader.item, reader.entries(record)), strict=True)
        except (MalformedRecord, DroppedRecord):
            assert changes, record
            continue
        read += 1
        forms.add(usages[0].form)
        for item in items:
            for message in getattr(item, "messages", ()):
                message.task = None  # its two texts are in `content` too
        for text, keys in texts_in(record):
            counts = [repr(item).count(text) for item in items]
            assert max(counts) <= 1, (text, record)
            assert any(counts) or any(is_named(keys, usage) for usage in usages), (text, record)
        if all(text in repr(items[0]) for text, _ in texts_in(record)) and "True" not in str(
            record
        ):
            assert (usages[0].unused, usages[0].notes) == ((), ()), record
    assert forms == {*table.FORM_NAMES, "named"} and read > 2500


@pytest.mark.parametrize(
    ("fault", "unused", "notes"),
    [
        (lambda messages: messages[2:], ("conversations.*.value",), []),
        (lambda messages: messages[:1] + messages, (), ["used_twice"]),
    ],
)
def test_a_form_that_loses_or_doubles_a_text_is_caught(monkeypatch, fault, unused, notes):
    sharegpt = table.FORMS[0]

    def faulty(fields, turns):
        conversation = sharegpt.read(fields, turns)
        conversation.messages = fault(conversation.messages)
        return conversation

    monkeypatch.setattr(table, "FORMS", [replace(sharegpt, read=faulty)])
    _, usage = RecordReader(Source(path="")).item(chat("q", "a", "q and more", "a and more"))
    assert (usage.unused, [note.code for note in usage.notes]) == (unused, notes)


def test_items_that_an_index_leaves_out_are_named(converted):
    fields = {"question": "src.0", "answer": "tgt.0"}
    warnings = converted(CASES / "ernie_multi.jsonl", fields=fields).manifest.warnings
    assert [warning.split(" of ")[0] for warning in warnings] == [
        "Some text in 'src.*'",
        "Some text in 'tgt.*'",
    ]


@pytest.mark.parametrize("name", ["tools", "offered"])
def test_a_tool_is_no_lost_text_and_hides_none(name):
    tools = [{"name": "weather", "description": "For a city, such as Paris."}]
    record = {"q": ["Where?"], "a": ["Rome", "Lyon"], name: tools}
    fields = {"question": "q.0", "answer": "a.0", "tools": name}
    for lost in ["Lyon", "Paris"]:
        record["a"][1] = lost
        reader = RecordReader(Source(path="", fields=fields))
        item, usage = reader.item(*reader.entries(record))
        assert (len(item.tools), usage.unused) == (1, ("a.*",))


EXCHANGE = {"prompt": "q", "response": "a"}


@pytest.mark.parametrize(
    ("name", "lines", "settings", "forms"),
    [
        ("a.jsonl", [[EXCHANGE] * 2] * 2, {}, {"exchanges": 2}),
        ("a.json", [[{"context": "q", "target": "a"}] * 2] * 2, {}, {"exchanges": 2}),
        ("a.jsonl", [[EXCHANGE] * 2], {}, {"exchanges": 1}),
        ("a.json", [[[EXCHANGE] * 2] * 3], {}, {"exchanges": 3}),
        ("a.json", [[EXCHANGE] * 2], {}, {"question-answer": 2}),
        ("a.jsonl", [[EXCHANGE] * 151], {}, {"question-answer": 151}),
        ("a.jsonl", [[EXCHANGE] * 2] * 3, {"form": "question-answer"}, {"question-answer": 6}),
        ("a.jsonl", [[{"instruction": "q", "output": "a"}] * 2] * 2, {}, {"alpaca": 4}),
        (
            "a.jsonl",
            [[{"query": "q", "answer": "a"}] * 2] * 3,
            {"form": "exchanges"},
            {"exchanges": 3},
        ),
    ],
)
def test_what_an_array_is(converted, tmp_path, name, lines, settings, forms):
    path = write_jsonl(tmp_path / name, lines)
    assert converted(path, strict=True, **settings).manifest.counts.forms == forms


def test_a_stray_comma_does_not_part_the_dialogues(converted, tmp_path):
    line, path = json.dumps([EXCHANGE] * 2), tmp_path / "a.jsonl"
    path.write_text(f"{line},\n{line}\n")
    assert converted(path).manifest.counts.forms == {"exchanges": 2}
    path.write_text(f"{line}\n{line[:-1]},]\n")
    counts = converted(path, skip_bad=True).manifest.counts
    assert (counts.forms, counts.dropped) == ({"exchanges": 1}, {"malformed": 1})


def test_a_transform_still_gets_each_exchange(converted):
    result = converted([[EXCHANGE] * 2] * 3, transform=lambda record, _: {"text": record["prompt"]})
    assert result.manifest.counts.forms == {"text": 6}
    assert ["many short arrays" in warning for warning in result.manifest.warnings] == [True]


def test_records_of_one_dialogue_are_not_parted_in_silence(converted):
    def warnings(records, **settings):
        return converted(records, **settings).manifest.warnings

    parted = [EXCHANGE | {"session_id": number // 2} for number in range(4)]
    assert ["the same 'session_id'" in warning for warning in warnings(parted)] == [True]
    assert warnings(parted[::2]) == warnings(parted, ignore_fields=["session_id"]) == []
    assert warnings([parted[0], parted[1] | {"history": [["q", "a"]]}]) == []
