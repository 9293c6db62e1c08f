"""Shapes of Jinja template that real models have, each in a small example."""

import json

import pytest

from converters import MindshardError
from tests.encoding.jinja_support import PROMPT, call, chatml, said, tool
from tests.support import CASES, chat

NORTH, SOUTH = (f'{{"name": "tide", "arguments": {{"port": "{p}"}}}}' for p in ("North", "South"))
CALLS = "{% for c in m.tool_calls %}{{ c.function | tojson }}{% endfor %}"


def case(name):
    return (CASES / f"{name}.jinja").read_text()


@pytest.mark.parametrize(
    ("template", "data", "expected"),
    [
        (
            "two_block_answer",
            "two_calls",
            f" call\n{NORTH}<|im_end|><|im_start|>assistant call\n{SOUTH}<|endoftext|>",
        ),
        (
            "two_block_answer",
            "thinking",
            " notes\nAdd them.<|im_end|><|im_start|>assistant reply\n4<|endoftext|>",
        ),
        ("reasoning_key", "thinking", "(Add them.)4<|im_end|>"),
        ("prompt_opens_block", "thinking", "<|box_start|>4<|im_end|>"),
        ("needs_tools", "thinking", "4<|im_end|>"),
        ("needs_tools", "two_calls", f"{NORTH}{SOUTH}<|im_end|>"),
        ("null_content", "null_content", f"{NORTH}<|im_end|>"),
    ],
)
def test_all_of_an_answer_is_trained(rendered, template, data, expected):
    assert rendered(case(template), CASES / f"{data}.jsonl").trained == [[expected]]


def test_a_keyword_in_a_message_may_change_the_prompt(rendered):
    block = "{{ '<think></think>' if '/no_think' in messages[0].content }}"
    turn = "{% if m.role == 'assistant' %}" + block + "{% endif %}{{ m.content }}"
    template = chatml(turn).replace(PROMPT, PROMPT + block)
    result = rendered(template, [chat("q", "a"), chat("q /no_think", "b")])
    assert result.trained == [["a<|im_end|>"], ["b<|im_end|>"]]


def test_ids_and_names_are_supplied_only_where_a_template_needs_them(rendered):
    calls = [call("f", x=1), call("g", x=2) | {"id": "mine"}]
    results = [said("tool", "of g", tool_call_id="mine"), said("tool", "of f")]
    turns = [said("user", "q"), said("assistant", "", tool_calls=calls), *results]
    record = {"messages": [*turns, said("assistant", "a")]}
    turn = (
        "{% for c in m.tool_calls %}{{ c.function | tojson }}{{ '#' JOIN c.id }}{% endfor %}"
        "{% if m.role == 'tool' %}{{ m.name JOIN '#' JOIN m.tool_call_id }} {% endif %}"
        "{{ m.content }}"
    )
    [strict] = rendered(chatml(turn.replace("JOIN", "+")), [record]).texts
    assert all(part in strict for part in ("}#call00001{", "g#mine of g", "f#call00001 of f"))
    [lenient] = rendered(chatml(turn.replace("JOIN", "~")), [record]).texts
    assert all(part in lenient for part in ("}#{", "\n#mine of g", "\n# of f"))


def test_the_next_marker_stops_an_answer_whatever_turn_follows(rendered):
    template = (
        "{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}{% endfor %}"
        "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
    )
    turns = [said("user", "q"), said("assistant", "a1"), said("system", "s")]
    records = [json.loads(line) for line in (CASES / "two_answers.jsonl").read_bytes().splitlines()]
    result = rendered(template, [*records, {"messages": [*turns, said("assistant", "a2")]}])
    first, both = ["a1<|user|>"], ["a1<|user|>", "a2<|user|>"]
    assert result.trained == [both, first, first, first, both]
    assert result.texts[0] == "<|user|>\nq<|assistant|>\na1<|assistant|>\na2<|user|>"


def test_a_call_never_borrows_the_stop_of_an_empty_turn(rendered):
    template = chatml("{{ m.content }}" + CALLS).replace(
        "<|im_start|>{{ m.role }}", "{{ '<|im_start|>' if m.role != 'tool' }}{{ m.role }}"
    )
    template = template.replace("<|im_end|>", "{{ '<|im_end|>' if not m.tool_calls }}")
    turns = [said("user", "q"), said("assistant", "", tool_calls=[call("f")]), said("tool", "")]
    result = rendered(template, [{"messages": [*turns, said("assistant", "a")]}, chat("q", "a")])
    assert result.details == ["the template puts no stop token after message 2"]


def test_a_broken_tool_use_template_costs_only_the_records_with_tools(converted, stand_in):
    model = stand_in(chatml("{{ m.content }}"))
    (model / "additional_chat_templates").mkdir()
    (model / "additional_chat_templates/tool_use.jinja").write_text("{{ raise_exception('no') }}")
    result = converted([chat("q", "a"), chat("q", "a") | {"tools": [tool("f")]}], tokenizer=model)
    [reject] = result.rejects
    assert (reject["record"], "tool_use" in reject["detail"]) == (2, True)


def test_a_prompt_with_another_turns_marker_is_refused(rendered):
    template = (
        "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}</s>{% endfor %}"
        "{% if add_generation_prompt %}<|bot|>{% endif %}"
    )
    with pytest.raises(MindshardError, match="generation prompt differs"):
        rendered(template, [chat("q", "a")])


@pytest.mark.parametrize("marker", ["<|im_start|>", "<tool_response>"])
def test_a_call_whose_stop_the_template_forgets_gets_the_usual_one(rendered, marker):
    template = (
        "{% for m in messages %}{% if m.role == 'tool' %}" + marker + "{{ m.content }}<|im_end|>"
        "{% else %}<|im_start|>{{ m.role }}\n{{ m.content }}" + CALLS + "{{ '.' if m.tool_calls "
        "else '<|im_end|>' }}{% endif %}{% endfor %}"
        "{% if add_generation_prompt %}" + PROMPT + "{% endif %}"
    )
    turns = [said("user", "q"), said("assistant", "", tool_calls=[call("tide", port="North")])]
    answered = [*turns, said("tool", "low"), said("assistant", "a")]
    result = rendered(template, [{"messages": turns}, {"messages": answered}])
    assert result.trained == [[f"{NORTH}.<|im_end|>"], [f"{NORTH}.<|im_end|>", "a<|im_end|>"]]
    assert f"{NORTH}.{marker}low" in result.texts[1]
    assert result.notes == {"stop_supplied": 2}
