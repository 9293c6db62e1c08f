"""Shapes of Jinja template that real models have, each in a small example."""

import json

from transformers import AutoTokenizer

from converters import convert
from tests.encoding.jinja_support import call, chatml, said, tool
from tests.encoding.templates.jinja.test_template_shapes import CALLS, case
from tests.support import CASES, invoke
from tools.sweep.templates import trl_templates

TRL = {path.stem: path.read_text("utf-8") for path in trl_templates() if "qwen" in path.stem}


def test_inline_reasoning_where_the_prompt_closes_the_block(rendered):
    result = rendered(TRL["qwen3_5_nothink"], CASES / "inline_think.jsonl")
    assert result.trained == [["Add them.\n</think>\n\n4<|im_end|>"]]
    assert result.notes == {"reasoning_while_off": 1}


def test_a_result_gets_one_wrapper(rendered):
    [text] = rendered(TRL["qwen2_5"], CASES / "hermes_inline.jsonl").texts
    assert "<|im_start|>user\n<tool_response>\nlow\n</tool_response><|im_end|>" in text

    wrapped = "{{ '<|in|>' ~ m.content ~ '<|out|>' if m.role == 'tool' else m.content }}" + CALLS
    results = ["<|in|>a<|out|>\n<|in|>b<|out|>", "<tool_response>c</tool_response>", "<|in|>d"]
    turns = [said("user", "q"), *(said("tool", text) for text in results), said("assistant", "a")]
    [text] = rendered(chatml(wrapped), [{"messages": turns}]).texts
    shown = [turn.partition("<|im_end|>")[0] for turn in text.split("<|im_start|>tool\n")[1:]]
    assert shown == [f"<|in|>{inner}<|out|>" for inner in ("a", "b", *results[1:])]


def test_a_folders_tool_use_template_and_token_variables(converted, stand_in, tmp_path):
    named = "{{ sep_token }}{{ cls_token }}{{ boi_token }}{{ image_token }}{{ mask_token }}"
    # A `set` in a generation block stays inside it.
    scoped = "{% set x = 1 %}{% generation %}{% set x = 2 %}{% endgeneration %}{{ x }}"
    model = stand_in(named + scoped + chatml("{{ m.content }}") + "{# <|a|><|b|><|c|><|d|> #}")
    (model / "additional_chat_templates").mkdir()
    (model / "additional_chat_templates/tool_use.jinja").write_text(case("needs_tools"))
    config = json.loads((model / "tokenizer_config.json").read_text())
    config |= {"sep_token": "<|b|>", "boi_token": "<|c|>", "mask_token": "<not in the file>"}
    config["extra_special_tokens"] = {"image_token": "<|d|>"}
    (model / "tokenizer_config.json").write_text(json.dumps(config))
    older = {"sep_token": "<|a|>", "cls_token": {"content": "<|b|>"}}
    (model / "special_tokens_map.json").write_text(json.dumps(older))

    question = said("user", "q")
    records = [
        {"messages": [question, said("assistant", "a")]},
        {"messages": [question, said("assistant", "", tool_calls=[call("f", x="y")])]}
        | {"tools": [tool("f")]},
    ]
    theirs, result = AutoTokenizer.from_pretrained(model), converted(records, tokenizer=model)
    for record, (ids, _) in zip(records, result.samples, strict=True):
        messages, tools = record["messages"], record.get("tools")
        assert ids == theirs.apply_chat_template(messages, tools=tools, return_dict=False)
    assert theirs.decode(result.samples[0][0]).startswith("<|a|><|b|><|c|><|d|><not in the file>1")

    # The set keeps the template, and can still be checked and replaced.
    assert (result.folder / "tokenizer/additional_chat_templates/tool_use.jinja").is_file()
    data = tmp_path / "in0.jsonl"
    convert(data, tokenizer=model, seq_length=256, output=result.folder, overwrite=True)
    assert invoke("verify", result.folder).exit_code == 0


def test_added_tokens_that_mark_no_turn_stay_usable_in_text(converted, stand_in):
    """Gemma's newlines are added tokens, and Hermes' system text mentions `<tool_call>`."""
    calls = "{% for c in m.tool_calls %}<tool_call>{{ c.function | tojson }}{% endfor %}"
    model = stand_in("Use <tool_call>." + chatml("{{ m.content }}" + calls))
    theirs = AutoTokenizer.from_pretrained(model)
    theirs.add_tokens(["\n"])
    theirs.save_pretrained(model)
    messages = [said("user", "a\nb"), said("assistant", "<tool_call>\nc")]
    [(ids, _)] = converted([{"messages": messages}], tokenizer=model).samples
    assert ids == theirs.apply_chat_template(messages, return_dict=False)
