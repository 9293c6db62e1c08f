"""Bare lists of messages, and what lies around the records of a `data` wrapper."""

import json

import pytest

from converters.core.errors import MalformedRecord
from tests.sources.containers.reading import read
from tests.support import CASES

OPENAI = [{"role": "user", "content": "2+2?"}, {"role": "assistant", "content": "4"}]
SHAREGPT = [{"From": "human", "Value": "q"}, {"From": "gpt", "Value": "a"}]


def test_the_case_is_one_record():
    assert read(CASES / "bare_list.jsonl").records == [OPENAI]


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    "lists",
    [[OPENAI], [SHAREGPT, OPENAI], [[], OPENAI], [[{"role": "user"}, *OPENAI]], [[OPENAI, OPENAI]]],
)
def test_each_list_of_messages_is_a_record(tmp_path, lists, indent):
    content = "\n".join(json.dumps(entry, indent=indent) for entry in lists)
    expected = lists[0] if lists == [[OPENAI, OPENAI]] else lists
    assert read(tmp_path / "a.json", content).records == expected


def test_lists_that_share_a_line_or_have_named_keys(tmp_path):
    for between in ("", ",\n"):
        content = between.join([json.dumps(OPENAI)] * 2)
        assert read(tmp_path / "a.json", content).records == [OPENAI] * 2
    turns, fields = [{"who": "user", "text": "q"}] * 2, {"role": "who", "content": "text"}
    assert read(tmp_path / "a.json", json.dumps(turns), fields=fields).records == [turns]


def test_a_broken_list_hides_no_other(tmp_path):
    line = json.dumps(OPENAI)
    result = read(tmp_path / "a.jsonl", f"{line}\n{line[:-9]}\n\n{line}\n")
    first, broken, last = result.records
    assert first == last == OPENAI and isinstance(broken, MalformedRecord)
    assert result.lines == [1, 2, 4]


def test_records_that_have_a_role_are_not_messages(tmp_path):
    records = [{"role": "seller", "content": "q", "summary": "a"}] * 2
    assert read(tmp_path / "a.json", f"{json.dumps(records)}\n" * 2).records == records * 2
    assert (
        read(tmp_path / "a.json", json.dumps(OPENAI), fields={"text": "content"}).records == OPENAI
    )


def test_a_transform_sees_a_list_as_messages(converted):
    def masked(record, split):
        return {"messages": [turn | {"content": "x"} for turn in record["messages"]]}

    expected = converted([{"prompt": "x", "completion": "x"}]).rows
    assert converted(CASES / "bare_list.jsonl", transform=masked).rows == expected


def test_keys_beside_data_are_named(tmp_path):
    records = [{"text": "a"}]
    content = {"version": "1", "data": records, "test": records, "system": "Be brief.", "count": 1}
    result = read(tmp_path / "a.json", json.dumps(content))
    assert result.records == records
    assert "2 keys around the records in `data`: a.json 'system', 'test'." in result.warnings
    assert "a.json 'count', 'version'." in result.remarks


def test_data_may_be_the_named_field_of_a_single_record(tmp_path):
    content, fields = json.dumps({"data": OPENAI}), {"conversation": "data"}
    assert read(tmp_path / "a.json", content, fields=fields).records == [{"data": OPENAI}]


def test_articles_and_paragraphs_without_questions_are_named(tmp_path):
    asked = {"context": "c", "qas": [{"question": "q", "answers": []}], "hint": "h"}
    articles = [{"paragraphs": []}, {"paragraphs": [asked, {"context": "d", "qas": []}]}]
    result = read(tmp_path / "a.json", json.dumps({"data": articles}))
    assert [record["context"] for record in result.records] == ["c"]
    assert "a.json data[0], data[1].paragraphs[1]." in result.warnings
    assert "a.json 'hint'." in result.warnings
