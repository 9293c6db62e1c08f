"""Preference pairs: every shape, one prompt for both sides, and cuts that keep it so."""

import json

import numpy as np

from tests.encoding.jinja_support import said
from tests.encoding.test_pairs import pair, sides
from tests.support import reference_tokenizer


def test_a_token_that_straddles_the_header_is_scored_on_both_sides(converted, tiny_model):
    family = {"user": "{text}", "answer_header": "A: ", "answer": "{text}{eos}", "join": True}
    records = [pair("你好", "a\n\n", "你")]
    [row] = converted(records, tokenizer=tiny_model, template=family, target="paired").rows
    (prompt, chosen, _), (other, rejected, _) = sides(row)
    decode = reference_tokenizer(tiny_model).decode
    assert prompt == other and len(decode(prompt)) < len("你好A: ")
    assert [decode(prompt + answer) for answer in (chosen, rejected)] == [
        "你好A: a\n\n<eos>",
        "你好A: 你<eos>",
    ]


def test_llama_factorys_sample_on_qwen(converted, assets):
    folder, path = assets / "tokenizers/qwen2.5", assets / "corpora/llama_factory/dpo_zh_demo.json"
    rows = converted(path, tokenizer=folder, target="paired", seq_length=2048, strict=True).rows
    tokenizer = reference_tokenizer(folder)
    roles = {"human": "user", "gpt": "assistant", "system": "system"}
    for record, row in zip(json.loads(path.read_bytes()), rows, strict=True):
        asked = [said(roles[turn["from"]], turn["value"]) for turn in record["conversations"]]
        wanted = tokenizer.apply_chat_template(asked, add_generation_prompt=True, return_dict=False)
        for name, (prompt, answer, rest) in zip(("chosen", "rejected"), sides(row), strict=True):
            turns = [*asked, said("assistant", record[name]["value"])]
            assert prompt + answer + rest == tokenizer.apply_chat_template(turns, return_dict=False)
            assert prompt in (wanted, wanted[:-1]) and tokenizer.decode(rest) == "\n"
        assert sides(row)[0][0] == sides(row)[1][0]


def test_both_writers_agree_and_the_counts_are_those_of_the_rows(converted):
    records = [pair("q" * n, "a" * (n % 5 + 1), "b" * (n % 7 + 1)) for n in range(1, 30)]
    ours, theirs = (converted(records, target="paired", writer=w) for w in ("builtin", "mindspore"))
    assert ours.rows == theirs.rows
    train = ours.manifest.splits["train"]
    totals = [
        sum(np.sum(row[f"{side}_{name}"]) for row in ours.rows for side in ("chosen", "rejected"))
        for name in ("attention_mask", "loss_mask")
    ]
    assert [train.tokens, train.trained_tokens, train.positions] == [*totals, 29 * 2 * 257]
