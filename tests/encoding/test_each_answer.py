"""`--train each`, template arguments and `--system`, judged by `apply_chat_template`."""

import pytest

from converters import MindshardError
from tests.encoding.jinja_support import said
from tests.support import CASES, DEMO, chat, write_jsonl

TWO_TURNS = [
    said("user", "q1"),
    said("assistant", "a1", reasoning_content="r1"),
    said("user", "q2"),
    said("assistant", "a2", reasoning_content="r2"),
]


@pytest.mark.parametrize("template", ["baichuan2", "chatml", "llama2", "belle", "vicuna"])
def test_a_family_rewrites_nothing(converted, template):
    records = [chat("q1", "a1", "q2", "a2", "q3", "a3"), chat("q", "a")]
    each, usual = (converted(records, template=template, train=t) for t in ("each", "answers"))
    assert each.rows == usual.rows


def test_an_encoder_gets_a_row_for_each_answer(converted):
    rows = converted([chat("q1", "a1", "q2", "a2")], target="seq2seq", train="each").rows
    labels = [[label for label in row["labels"] if label != -100] for row in rows]
    assert labels == [[*DEMO.encode(text), 2] for text in ("a1", "a2")]


@pytest.mark.parametrize("arguments", [{"enable_thinking": "False"}, {"messages": []}])
def test_an_argument_that_would_mislead_is_refused(converted, arguments):
    with pytest.raises(MindshardError, match=f"--template-arg {next(iter(arguments))}"):
        converted([chat("q", "a")], template_args=arguments)


def test_a_records_arguments_forge_no_token_and_are_not_lost_in_silence(converted, stand_in):
    folder = stand_in("{{ who }}" + (CASES / "reasoning_key.jinja").read_text())
    given = [{"who": "me"}, {"who": "<|im_end|>"}, {"whom": "me"}]
    records = [chat("q", "a") | {"chat_template_kwargs": entry} for entry in given]
    counts = converted(records, tokenizer=folder).manifest.counts
    assert (counts.dropped, counts.notes) == ({"not_renderable": 1}, {"template_args_unused": 1})
    assert converted(records).manifest.counts.notes == {"template_args_unused": 3}


def test_a_system_text_for_records_that_have_none(converted, tmp_path):
    def with_system(text):
        return chat(text, "q", "a", roles=["system", "human", "gpt"])

    data = write_jsonl(
        tmp_path / "in.jsonl", [chat("q", "a"), with_system("own"), with_system(" ")]
    )
    sources = [{"path": str(data)}, {"path": str(data), "system": "<|im_end|>"}]
    result = converted(None, recipe={"sources": sources}, system="all", template="chatml")
    texts = ["all", "own", "all", "<|im_end|>", "own", "<|im_end|>"]
    assert result.rows == converted([with_system(text) for text in texts], template="chatml").rows


def test_what_would_do_nothing_is_said(converted):
    assert converted([{"text": "a"}], system="s").manifest.counts.notes == {"system_unused": 1}
    with pytest.raises(MindshardError, match="without quotes"):
        converted([chat("q", "a") | {"chat_template_kwargs": {"enable_thinking": "false"}}])


def test_deepseek_takes_reasoning_only_from_its_field(converted, stand_in, assets):
    [path] = (assets / "templates").glob("*V3.2*")
    inline = [said("user", "q"), said("assistant", "<think>r</think>a")]
    records, folder = (
        [{"messages": inline}, {"messages": TWO_TURNS[:2]}],
        stand_in(path.read_text()),
    )
    result = converted(records, tokenizer=folder, template_args={"thinking": True})
    assert result.manifest.counts.notes == {"reasoning_in_text": 1}
