"""A paired set through every reader and command, and through TRL."""

import json
import re
import runpy
import sys

import numpy as np
import pyarrow.parquet
import pytest
import torch
from trl.trainer.dpo_trainer import DataCollatorForPreference

from converters.checks.doctor.fixing import fix
from converters.readers import open_shards
from converters.readers.mindspore import make_dataset
from converters.readers.pytorch import ShardDataset, make_loader
from tests import test_dpo as quick
from tests.support import DEMO, ROOT, invoke, python, write_foreign
from tests.test_dpo import PAIRS, codes

pytestmark = pytest.mark.long

folder = quick.folder  # a fixture


def token_columns():
    """TRL's, for Baichuan2's format."""
    for record in map(json.loads, PAIRS.read_bytes().splitlines()):
        asked = record["prompt"]
        texts = [asked] if isinstance(asked, str) else [turn["content"] for turn in asked]
        turns = [t for n, text in enumerate(texts) for t in (195 + n % 2, *DEMO.encode(text))]
        answers = {
            f"{side}_ids": [*DEMO.encode(record[side]), 2] for side in ("chosen", "rejected")
        }
        yield {"prompt_ids": [*DEMO.encode(record.get("system", "")), *turns, 196]} | answers


def run(*arguments):
    result = invoke(*arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("multiple", [None, 16])
def test_the_view_is_the_batch_of_trls_collator(folder, multiple):
    collator, examples = (
        DataCollatorForPreference(0, pad_to_multiple_of=multiple),
        [*token_columns()],
    )
    expected = [collator(examples[:4]), collator(examples[4:])]
    view = {"view": "transformers", "trim": True, "pad_to_multiple_of": multiple}
    dataset = ShardDataset(folder, **view)
    for batches in (
        make_loader(folder, 4, drop_last=False, **view),
        make_loader(folder, 4, drop_last=False, collate_fn=dataset.collate, **view),
        (dataset.collate([dataset[n] for n in rows]) for rows in (range(4), (4, 5))),
        make_dataset(folder, 4, drop_last=False, **view).create_dict_iterator(1, output_numpy=True),
    ):
        found = [{name: values.tolist() for name, values in batch.items()} for batch in batches]
        assert found == [{name: values.tolist() for name, values in e.items()} for e in expected]


def test_stored_sides_are_trimmed_to_one_width(folder):
    batch = next(iter(make_loader(folder, 6, trim=True)))
    longest = max(
        len(e["prompt_ids"]) + len(e[s])
        for e in token_columns()
        for s in ("chosen_ids", "rejected_ids")
    )
    assert {values.shape for values in batch.values()} == {torch.Size([6, longest])}


def test_mindspore_and_trls_trainer_give_the_same_losses(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["dpo_trl.py", str(folder), str(tmp_path)])
    runpy.run_path(ROOT / "examples/dpo_trl.py", run_name="__main__")
    # Other tests put this process's MindSpore into graph mode.
    result = python(ROOT / "examples/dpo_mindspore.py", folder, tmp_path, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    curves = [
        [float(loss) for loss in re.findall(r"step \d: loss (\S+)", printed)]
        for printed in (capsys.readouterr().out, result.stdout)
    ]
    assert len(curves[0]) == 4 and np.ptp(curves[0]) > 0.05  # equal models would give log 2
    assert curves[1] == pytest.approx(curves[0], abs=1e-5, rel=0)


def test_the_commands(folder, tmp_path):
    run("parity", folder, "--seed", 1, "--world-size", 2, "--batch-size", 2)
    run("verify", folder)
    run("export", folder, "--view", "transformers", "--output", tmp_path / "pairs.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "pairs.parquet").to_pylist() == [*token_columns()]

    dry = "--dry-run", "--tokenizer", "demo", "--target", "paired", "--seq-length", 64, "--json"
    rehearsed = json.loads(run("convert", PAIRS, *dry))
    for parts in (
        json.loads(run("inspect", folder, "--json"))["rows"][0]["parts"],
        rehearsed["samples"][0]["parts"],
    ):
        trained = [(p["role"], r["text"]) for p in parts for r in p["runs"] if r["trained"]]
        assert trained == [
            ("chosen", "一加一等于二。"),
            ("chosen", "</s>"),
            ("rejected", "三。"),
            ("rejected", "</s>"),
        ]
    [outcome] = (entry for entry in rehearsed["candidates"] if entry["seq_length"] == 64)
    answers = sum(len(e["chosen_ids"]) + len(e["rejected_ids"]) for e in token_columns())
    assert (outcome["rows"], outcome["trained_tokens"]) == (6, answers)

    run("report", folder, "--output", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("Chosen: ") == page.count("Rejected: ") > 0


@pytest.mark.parametrize(
    ("code", "column", "change"),
    [
        (None, "chosen_labels", lambda row, values: values),
        ("label-shift", "chosen_labels", lambda row, values: np.roll(values, -1)),
        ("nothing-trained", "rejected_loss_mask", lambda row, values: values * 0),
        ("pair-prompts", "chosen_input_ids", lambda row, values: [9, *values[1:]]),
        ("pair-prompts", "chosen_loss_mask", lambda row, values: row["chosen_attention_mask"]),
        ("pair-sides", "rejected_input_ids", lambda row, values: row["chosen_input_ids"]),
        ("pad-in-text", "chosen_input_ids", lambda row, values: [0, *values[1:]]),
        ("row-length", "chosen_labels", lambda row, values: values[:-1]),
    ],
)
def test_doctor_reads_another_writers_pairs(folder, tmp_path, code, column, change):
    rows = [row | {column: change(row, row[column])} for row in open_shards(folder)]
    path = write_foreign(tmp_path / "theirs/x.mindrecord", rows)
    config = (folder / "mindformers.yaml").read_text().replace(str(folder / "train"), str(path))
    (tmp_path / "job.yaml").write_text(config)
    if code:
        assert code in codes(path, tmp_path / "job.yaml")
    else:
        assert codes(path, tmp_path / "job.yaml") == set()
        assert not fix(path, tmp_path / "job.yaml", tmp_path / "fixed.yaml")[0].faults
        assert "Layout:  paired" in run("inspect", path)
        run("report", path, "--output", tmp_path / "report.html")
