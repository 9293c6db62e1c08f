import pytest

from converters import MindshardError
from tests.support import chat

CALL = {"type": "function", "function": {"name": "f", "arguments": '{"城市": "<eos>北京"}'}}


def said(role, content, **more):
    return {"role": role, "content": content, **more}


@pytest.fixture
def with_template(converted, tiny_model, tmp_path):
    def run(source, records, **settings):
        (tmp_path / "t.jinja").write_text(source)
        return converted(records, tokenizer=tiny_model, template=tmp_path / "t.jinja", **settings)

    return run


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}", "no special token"),
        ("{{ messages[-1].content }}<eos>", "leaves messages out"),
        ("{% for m in messages %}{{ m.content | reverse }}<eos>{% endfor %}", "changes them"),
        ("{% for m in messages * 2 %}<|{{ m.role }}|>{{ m.content }}<eos>{% endfor %}", "twice"),
        (
            "{% for m in messages %}{{ m.role }}:{{ m.content }}<eos>{% endfor %}"
            "{% if add_generation_prompt %}Bot:{% endif %}",
            "generation prompt differs",
        ),
        ("{{ cycler.__init__.__globals__.os.getcwd() }}", "unsafe"),
        ("{{ messages.clear() }}", "unsafe"),
        ("{% for %}", "line 1"),
    ],
)
def test_templates_that_cannot_be_trusted_are_refused(with_template, source, message):
    with pytest.raises(MindshardError, match=message):
        with_template(source, [chat("q", "a")])


def test_a_record_that_the_template_cannot_take_has_a_reason(with_template):
    source = (
        "{% for m in messages %}{% if m.role == 'system' %}{{ raise_exception('no system') }}"
        "{% endif %}<|{{ m.role }}|>{{ m.content }}<eos>{% endfor %}"
        "{% if add_generation_prompt %}<|assistant|>{% endif %}"
    )
    records = [
        chat("s", "q", "a", roles=["system", "human", "gpt"]),
        {"messages": [said("user", "q"), said("assistant", None, tool_calls=[CALL])]},
        chat("a", "q", "q", "a", "a", roles=["gpt", "human", "human", "gpt", "gpt"]),
    ]
    result = with_template(source, records)
    assert [(r["record"], r["detail"]) for r in result.rejects] == [
        (1, "the template refuses it: no system"),
        (2, "the template does not render tool calls"),
    ]
    assert sum(label != -100 for label in result.samples[0][1]) == 6


def test_glm_stops_with_the_next_marker(assets, converted):
    folder = assets / "tokenizers"
    template = folder / "chat_templates/chatglm3.jinja"
    result = converted([chat("q", "a", "q", "b")], tokenizer=folder / "glm4", template=template)
    [(ids, labels)], user, assistant = result.samples, 151336, 151337
    first, second = (place for place, token in enumerate(ids) if token == assistant)
    stop = ids.index(user, first)
    assert ids[-1] == user
    assert [p for p, label in enumerate(labels) if label != -100] == [
        *range(first + 1, stop + 1),
        *range(second + 1, len(ids)),
    ]
