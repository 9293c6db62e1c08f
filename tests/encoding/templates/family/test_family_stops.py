"""With a family too, every trained answer has a trained stop, and every omission is counted."""

import json
from itertools import groupby

import pytest

from converters import MindshardError
from tests.support import CASES, DEMO, chat

TWO_ANSWERS = CASES / "two_answers.jsonl"
EOS, USER = DEMO.eos_id(), DEMO.piece_to_id("<|user|>")
A1, A2, NEWLINE = map(DEMO.encode, ("a1", "a2", "\n"))
BARE = {"user": "{text}", "answer": "{text}"}
MARKED = BARE | {"markers": {"u": 195}, "user": "{u}{text}", "end": "{eos}", "stop_label": "eos"}
TASK = {"instruction": "q", "input": "x", "output": "a2"}


def trained(labels):
    """But for the label of the first token, which nothing predicts."""
    return [list(run) for on, run in groupby(labels[1:], (-100).__ne__) if on]


def test_baichuan2_labels_a_second_answers_marker_as_eos(converted):
    samples = converted(TWO_ANSWERS, template="baichuan2").samples
    assert [trained(labels) for _, labels in samples] == [
        [[*A1, EOS, *A2, EOS]],
        *[[[*A1, EOS]]] * 3,
    ]
    assert samples[0][0] == [195, *DEMO.encode("q"), 196, *A1, 196, *A2, EOS]


def test_baichuan2_keeps_the_scripts_labels_for_two_answers_before_a_question(converted):
    record = chat("q", "a1", "a2", "q", "a1", roles=["human", "gpt", "gpt", "human", "gpt"])
    result = converted([record], template="baichuan2")
    [(_, labels)] = result.samples
    assert trained(labels) == [A1, [*A2, EOS], [*A1, EOS]]
    assert result.manifest.counts.notes == {"answer_without_stop": 1}
    family = MARKED | {"markers": {"u": 195, "a": 196}, "answer_header": "{a}"}
    [(_, labels)] = converted([record], template=family).samples
    assert trained(labels) == [[*A1, EOS, *A2, EOS], [*A1, EOS]]


def test_compat_keeps_the_scripts_missing_stop(converted):
    record = chat("q", "a1", "a2", roles=["human", "gpt", "gpt"])
    [(_, labels)] = converted([record], template="baichuan2", compat=True).samples
    assert trained(labels) == [A1, [*A2, EOS]]


def test_glm4_labels_any_next_marker_as_the_users(converted):
    records = [json.loads(line) for line in TWO_ANSWERS.read_bytes().splitlines()]
    records.append(
        chat("q", "a1", "s", "q", "a2", roles=["human", "gpt", "system", "human", "gpt"])
    )
    first, second = [*NEWLINE, *A1, USER], [*NEWLINE, *A2, USER]
    assert [trained(labels) for _, labels in converted(records, template="glm4").samples] == [
        [first + second],
        *[[first]] * 3,
        [first, second],
    ]


def test_a_question_with_an_input_stops_the_answer_before_it(converted):
    family = MARKED | {"with_input": {"user": "{u}{instruction}:{input}"}}
    [(_, labels)] = converted([TASK | {"history": [["q", "a1"]]}], template=family).samples
    assert trained(labels) == [[*A1, EOS], [*A2, EOS]]


@pytest.mark.parametrize(
    ("family", "roles"),
    [
        (BARE | {"end": "{eos}"}, ["human", "gpt", "human", "gpt"]),
        (MARKED | {"answer_header": "A:"}, ["human", "gpt", "gpt"]),
    ],
)
def test_an_answer_that_nothing_can_stop_drops_the_record(converted, family, roles):
    result = converted([chat(*"abcd", roles=roles), chat("q", "a1")], template=family)
    assert [trained(labels) for _, labels in result.samples] == [[[*A1, EOS]]]
    [reject] = result.rejects
    assert reject["reason"] == "not_renderable" and "stop" in reject["detail"]


@pytest.mark.parametrize(
    ("family", "message"),
    [
        (BARE, "no token ends an answer"),
        (BARE | {"answer": "{eos}{text}\n"}, "no token ends an answer"),
        (BARE | {"answer": "{text}</s>"}, "no token ends an answer"),
        (MARKED | {"end": ""}, "no token ends an answer"),
        (BARE | {"after_answer": "{eos}"}, "`after_answer` is not trained"),
        (MARKED | {"after_answer": "\n"}, "`after_answer` is not trained"),
        (MARKED | {"answer": "{input}"}, "lacks {text}"),
        (MARKED | {"system_in_question": "{system}"}, "takes {system} and {text}"),
    ],
)
def test_a_family_that_cannot_stop_or_loses_every_text_is_refused(converted, family, message):
    with pytest.raises(MindshardError, match=message):
        converted([chat("q", "a")], template=family)


@pytest.mark.parametrize(
    ("family", "warning"),
    [
        (BARE | {"answer": "{text}\n###"}, "the text '###'"),
        (MARKED | {"start": "<s>"}, "writes '<s>' as text"),
    ],
)
def test_text_in_the_place_of_a_token_is_a_warning(converted, family, warning):
    warnings = converted([chat("q", "a")], template=family).manifest.warnings
    assert [warning in text for text in warnings] == [True]


@pytest.mark.parametrize("keys", [{"system": ""}, {"system_in_question": "{text}"}])
def test_a_family_without_a_place_for_the_system_text_counts_it(converted, keys):
    records = [chat("q", "a") | {"system": "s"}, chat("q", "a")]
    result = converted(records, template=MARKED | keys | {"default_system": "d"})
    assert result.manifest.counts.notes == {"text_left_out": 1}


def test_a_format_without_the_input_drops_the_records_that_have_one(converted):
    result = converted([TASK, chat("q", "a")], template=MARKED | {"user": "{u}{instruction}"})
    assert [(r["record"], r["reason"]) for r in result.rejects] == [(1, "not_renderable")]
