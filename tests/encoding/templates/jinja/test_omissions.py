"""Whatever a template leaves out is counted, or drops the record."""

import json

import pytest

from tests.encoding.jinja_support import call, chatml, said, tool
from tests.support import CASES, chat

Q, A = said("user", "q"), said("assistant", "a")
TEXT = "{{ m.content }}"
PORT = {"type": "string", "description": "Where", "enum": ["North", "South"]}


def calls(function):
    return TEXT + "{% for c in m.tool_calls %}{% set f = c.function %}" + function + "{% endfor %}"


def calling(*made, content=""):
    return said("assistant", content, tool_calls=list(made))


def test_a_second_call_that_is_lost_drops_the_record(rendered):
    record = json.loads((CASES / "two_calls.jsonl").read_bytes())
    result = rendered((CASES / "first_call_only.jinja").read_text(), [record, chat("q", "a")])
    assert result.details == ["the template leaves out call 2 in message 2"]


@pytest.mark.parametrize(
    ("turn", "messages", "lost"),
    [
        (calls("{{ f.name }}"), [Q, calling(call("f", x="y"))], "an argument of call 1"),
        (
            calls("{{ f.name }}{{ f.arguments.values() | join }}"),
            [Q, calling(call("f", x="y"))],
            "an argument of call 1",
        ),
        (
            calls("{{ f.name }}{% for k, v in f.arguments.items() if v %}{{ k ~ v }}{% endfor %}"),
            [Q, calling(call("f", x=None, y=3), call("f", y=0))],
            "an argument of call 2",
        ),
        (
            calls("{{ f.name }}{% for k, v in f.arguments.items() %}{{ k ~ v[:30] }}{% endfor %}"),
            [Q, calling(call("f", x="long " * 9))],
            "an argument of call 1",
        ),
        (
            "{{ m.content if m.role != 'tool' or loop.previtem.role != 'tool' }}",
            [Q, said("tool", "r1"), said("tool", "r2"), A],
            "the tool result",
        ),
        (
            "{{ m.content if m.content | length > 1 }}",
            [Q, said("assistant", "Yes")],
            "the question",
        ),
        ("{{ m.content if m.content != 'as' }}", [Q, said("assistant", "as")], "the answer"),
        (
            "{{ m.content.split('</think>')[-1] }}",
            [Q, said("assistant", "<think>only</think>")],
            "the answer",
        ),
    ],
)
def test_a_lost_call_result_question_or_answer_drops_the_record(rendered, turn, messages, lost):
    [detail] = rendered(chatml(turn), [{"messages": messages}, chat("Why", "So")]).details
    assert detail.startswith(f"the template leaves out {lost} in message ")


@pytest.mark.parametrize(
    ("turn", "whole", "partly_shown", "notes"),
    [
        (
            "{{ m.content if m.role != 'system' or loop.first }}",
            [said("system", "s"), Q, A],
            [said("system", "s"), Q, A, said("system", "s"), Q, A],
            {"text_left_out": 1},
        ),
        (
            "{{ m.tool_calls | tojson if m.tool_calls else m.content }}",
            [Q, calling(call("f"))],
            [Q, calling(call("f"), content="Wait.")],
            {"text_left_out": 1},
        ),
        (
            "{{ m.content.split('</think>')[-1] }}",
            [Q, said("assistant", "<think>\n\n</think>a")],
            [said("user", "Is </think> a tag?"), said("assistant", "<think>a</think>a")],
            {"text_left_out": 1, "reasoning_left_out": 1},
        ),
        (
            "{% set cut = 'Final:' %}{{ m.content.split(cut)[-1] }}",
            [Q, said("assistant", "Final:a")],
            [Q, said("assistant", "aFinal:a")],
            {"text_left_out": 1},
        ),
        (
            "{{ m.content[:30] }}",
            [Q, A],
            [said("user", "问" * 31), A],
            {"text_left_out": 1},
        ),
        (
            "{{ m.reasoning_content if loop.last }}{{ m.content }}",
            [Q, A, Q, A | {"reasoning": "r"}],
            [Q, A | {"reasoning": "r"}, Q, A | {"reasoning": "r"}],
            {"reasoning_left_out": 1},
        ),
    ],
)
def test_other_omissions_are_counted_for_the_record_that_has_them(
    rendered, turn, whole, partly_shown, notes
):
    result = rendered(chatml(turn), [{"messages": m} for m in (whole, partly_shown, whole)])
    assert (result.notes, result.details) == (notes, [])


@pytest.mark.parametrize(
    ("shown", "partly_shown"),
    [
        ("{{ tools[0] | tojson }}", [tool("f"), tool("g")]),
        ("{{ tools[0].function.name }} {{ tools[0].function.description }}", [tool("f", x={})]),
        ("{{ tools | tojson | replace('South', '') }}", [tool("f", port=PORT)]),
    ],
)
def test_a_part_of_a_tool_definition_is_an_omission(rendered, shown, partly_shown):
    template = chatml(TEXT, "{% if tools %}" + shown + "{% endif %}")
    records = [chat("q", "a") | {"tools": tools} for tools in ([tool("f")], partly_shown)]
    assert rendered(template, records).notes == {"tools_left_out": 1}


@pytest.mark.parametrize(
    "spelling",
    ["trim", "tojson", "tojson(ensure_ascii=True)", "e", "indent", "pprint"],
)
def test_escaping_and_trimming_lose_nothing(rendered, spelling):
    text = ' <b>"it\'s"</b> & \\ 你好\n\t\u200b🙂 '
    arguments = "{% for k, v in f.arguments | dictsort %}<|k|>{{ k }}<|v|>{{ v | X }}{% endfor %}"
    turn = calls("{{ f.name }}" + arguments).replace(TEXT, "{{ m.content | X if m.content }}")
    made = call("f", z=text, b=text[::-1], a="1")
    messages = [said("user", text), calling(made), said("tool", text), said("assistant", text)]
    # The quotes of an answer would be part of its header, so only other messages are spelled so.
    turn = turn.replace("m.content | X", "(m.content if m.role[0] == 'a' else m.content | X)")
    result = rendered(chatml(turn.replace("X", spelling)), [{"messages": messages}])
    assert (result.notes, result.details) == ({}, [])
