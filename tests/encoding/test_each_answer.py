"""`--train each`, template arguments and `--system`, judged by `apply_chat_template`."""

import pytest

from converters import MindshardError
from converters.encoding import text_encoder
from converters.encoding.templates.jinja.template import JinjaTemplate
from tests.encoding.jinja_support import call, chatml, said
from tests.support import CASES, DEMO, chat, tree, write_jsonl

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


# Reasoning is shown only after the last question.
FORGETFUL = chatml(
    "{% if 'user' not in messages[loop.index:] | map(attribute='role') %}{{ m.reasoning }}"
    "{% endif %}{{ m.content }}{% for c in m.tool_calls %}{{ c.function | tojson }}{% endfor %}"
)


def exchanges(count):
    return [turn for n in range(count) for turn in (said("user", "q"), said("assistant", f"a{n}"))]


def test_the_work_on_a_long_dialogue_follows_its_length(converted, stand_in, monkeypatch):
    model, real, work = stand_in(chatml("{{ m.content }}")), JinjaTemplate.render, []

    def counted(self, conversation, notes):
        work[-1] += len(conversation.messages)
        return real(self, conversation, notes)

    monkeypatch.setattr(JinjaTemplate, "render", counted)
    for count in (100, 400):
        work.append(0)
        records, settings = [{"messages": exchanges(count)}], {"seq_length": 20_000, "workers": 1}
        each = converted(records, tokenizer=model, train="each", **settings)
    assert 0 < work[1] < 5 * work[0]
    assert each.rows == converted(records, tokenizer=model, **settings).rows


def test_a_long_dialogue_parts_wherever_reasoning_would_be_lost(converted, stand_in):
    calling = said("assistant", "", tool_calls=[call("f")], reasoning="why")
    chain = [said("user", "q"), calling, said("tool", "t"), said("assistant", "done")]
    thinking = [said("user", "q"), said("assistant", "a", reasoning="how")]
    turns = [*exchanges(20), *chain, *exchanges(3), *thinking, *thinking, *exchanges(9)]
    settings = {"tokenizer": stand_in(FORGETFUL), "seq_length": 2048, "train": "each"}
    result = converted([{"messages": turns}], **settings, strict=True)
    stop = result.samples[0][0][-2]
    assert [labels.count(stop) for _, labels in result.samples] == [22, 4, 1, 9]


def test_small_batches_give_the_same_files(converted, stand_in, monkeypatch, tmp_path):
    long = [*TWO_TURNS, said("user", "long " * 300), TWO_TURNS[3]]
    broken = [*TWO_TURNS, said("user", "q"), said("assistant", "<think>")]
    records = [{"messages": m} for m in (TWO_TURNS, long, TWO_TURNS[:1], broken, TWO_TURNS)]
    data, model = write_jsonl(tmp_path / "in.jsonl", records), stand_in(FORGETFUL)
    settings = {"tokenizer": model, "train": "each", "dedup": True, "workers": 1}
    usual = converted(data, **settings)
    monkeypatch.setattr(text_encoder, "_BATCH", 1)
    assert tree(converted(data, **settings).folder) == tree(usual.folder)
    assert {"broken_reasoning", "samples_lost"} <= usual.manifest.counts.notes.keys()


@pytest.mark.parametrize(("truncate", "reason"), [("right", "no_answer"), ("drop", "too_long")])
def test_answers_far_beyond_the_row_are_dropped_unseen(
    converted, stand_in, monkeypatch, truncate, reason
):
    turns = [said("user", "q"), said("assistant", "a", reasoning="r")] * 45
    settings = {
        "tokenizer": stand_in(FORGETFUL),
        "train": "each",
        "truncate": truncate,
        "workers": 1,
    }
    real, longest = text_encoder.TextEncoder._add, []

    def counted(self, batch, example, *more):
        longest.extend(len(entry.messages) for entry in example)
        real(self, batch, example, *more)

    monkeypatch.setattr(text_encoder.TextEncoder, "_add", counted)
    quick = converted([{"messages": turns}], **settings)
    assert max(longest) < len(turns)
    monkeypatch.setattr(text_encoder, "_FEW", len(turns))
    whole = converted([{"messages": turns}], **settings)
    assert (quick.rows, quick.manifest.counts.notes) == (whole.rows, whole.manifest.counts.notes)
    assert [entry["reason"] for entry in quick.rejects] == [reason] * (45 - len(whole.rows))


def test_a_long_dialogue_parts_where_a_distant_turn_is_rewritten(converted, stand_in):
    ages = "{{ 'old ' if m.role == 'tool' and loop.revindex > 8 }}{{ m.content }}"
    turns = [*exchanges(19), said("tool", "t"), said("assistant", "a"), *exchanges(10)]
    settings = {"tokenizer": stand_in(chatml(ages)), "seq_length": 2048, "train": "each"}
    samples = converted([{"messages": turns}], **settings).samples
    stop = samples[0][0][-2]
    assert [labels.count(stop) for _, labels in samples] == [23, 7]


def test_a_result_in_a_users_turn_does_not_hide_the_question_before_it(converted, stand_in):
    asked = "selectattr('role', 'eq', 'user') | selectattr('content', 'ne', 'result') | list"
    template = chatml(
        f"{{% if messages | {asked} and not messages[loop.index:] | {asked} %}}"
        "{{ m.reasoning }}{% endif %}{{ m.content }}"
    )
    thinking = [said("user", "result"), said("assistant", "a", reasoning="how")]
    turns = [*exchanges(19), *thinking, *exchanges(5)]
    settings = {"tokenizer": stand_in(template), "seq_length": 2048, "train": "each"}
    samples = converted([{"messages": turns}], **settings, strict=True).samples
    stop = samples[0][0][-2]
    assert [labels.count(stop) for _, labels in samples] == [20, 5]
