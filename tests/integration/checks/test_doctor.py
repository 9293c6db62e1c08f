"""Each trap, set in a real YAML or in shards from MindSpore's own writer."""

import numpy as np
import pytest
from mindspore.mindrecord import FileWriter

from converters.checks.doctor.diagnosis import diagnose
from tests.checks.test_doctor import DATASET, MODEL, codes, columns, edited
from tests.support import DEMO, write_foreign

X = -100


@pytest.fixture
def foreign(tmp_path):
    """Writes rows of 13 tokens, for a legacy model unless `changes` says otherwise."""

    def run(rows, changes=None, shards=1, **options):
        folder = tmp_path / "data"
        if rows and not folder.exists():
            write_foreign(folder / "x.mindrecord", rows, shards)
        config = {
            "train_dataset": {
                "data_loader": {"type": "MindDataset", "dataset_dir": str(folder)},
                "input_columns": ["input_ids", "labels"],
            },
            "model": {"model_config": {"type": "LlamaConfig", "seq_length": 12}},
        }
        return diagnose(folder, edited(config, changes or {}, tmp_path / "job.yaml"), **options)

    return run


def row(ids=(5, 6, 7, 2), labels=(X, X, 7, 2), pad=0, **others):
    padding = 13 - len(ids)
    return {"input_ids": [*ids] + [pad] * padding, "labels": [*labels] + [X] * padding} | others


def test_a_final_eos_or_left_padding_is_not_text(foreign):
    rows = [row(pad=2), row([2, 2, 5, 6, 2], [X, X, X, 6, 2], pad=2)]
    assert codes(foreign(rows, {MODEL + "pad_token_id": 2})) == set()


def test_the_pad_id_that_it_offers_cures_the_fault(foreign):
    rows = [row(), row([9, 0, 7, 2])]
    finding = foreign(rows).findings[0]
    assert (finding.code, "row 1" in finding.problem) == ("pad-in-text", True)
    assert "pad_token_id: 8" in finding.fix
    assert codes(foreign(rows, {MODEL + "pad_token_id": 8})) == set()


TEXT = list(range(10, 23))
MCORE = {"use_legacy": False, MODEL + "seq_length": 13}
WITH_MASK = columns("input_ids", "labels", "loss_mask")
PACKING = MCORE | columns("input_ids", "labels", "actual_seq_len")
PACKING |= {MODEL + "use_eod_attn_mask_compression": True}
PACKING |= {MODEL + "seq_length": None}  # these rows are too short for the compressed mask
APART = [11, 12, 13, 2, 15, 16, 17, 18, 19, 20, 21, 22, 2]
CAUSAL, DENSE = np.tri(13).ravel(), MCORE | columns("input_ids", "labels", "attention_mask")


@pytest.mark.parametrize(
    ("rows", "changes", "expected"),
    [
        ([row()], {}, set()),
        ([{"input_ids": TEXT}], columns("input_ids"), set()),
        ([{"input_ids": TEXT}], MCORE | columns("input_ids"), {"labels-unused"}),
        ([{"a": TEXT, "b": TEXT}], {DATASET + "input_columns": ["a", "b"]}, set()),
        ([row(TEXT, [*TEXT[1:], X])], {}, {"double-shift"}),
        ([row(TEXT, [*TEXT[1:], X])], MCORE, set()),
        ([row(TEXT, [*TEXT[2:], X, X])], MCORE, {"double-shift"}),
        ([row()], MCORE, {"no-shift"}),
        ([row(TEXT, range(50, 63))], {}, {"label-shift"}),
        ([row() | {"labels": [7, 2]}], {}, {"label-shift"}),
        ([row(), {"input_ids": [5, 6], "labels": [X, 6]}], {}, {"row-length"}),
        ([row()] * 2000 + [row(labels=[2, X, X, X])], {}, {"nothing-trained"}),
        ([row(), row([5, X, 7, 2])], {}, {"vocabulary"}),
        ([row([5, 6, 8, 2], [X, X, 8, 2])], {MODEL + "vocab_size": 8}, {"vocabulary"}),
        ([row()], {MODEL + "vocab_size": 8}, set()),
        ([row(pad=3) | {"labels": row(pad=3)["input_ids"]}], {}, {"padding-trained"}),
        ([row() | {"labels": row()["input_ids"]}], {}, set()),
        ([row(loss_mask=[1] * 13)], WITH_MASK, {"loss-mask"}),
        ([row(TEXT, APART, loss_mask=[0] * 5 + [1] * 8)], MCORE, {"loss-mask"}),
        ([row(TEXT, APART, actual_seq_len=[4, 13, 13])], PACKING, set()),
        ([row(TEXT, APART, actual_seq_len=[4, 13, 0])], PACKING, {"packing-ends"}),
        ([row(TEXT, APART, actual_seq_len=[4, 9, 9])], PACKING, {"packing-ends"}),
        ([row(TEXT, [*TEXT[1:], 2], actual_seq_len=[4, 13])], PACKING, {"packing-boundary"}),
        ([row(TEXT, APART, attention_mask=1 - CAUSAL)], DENSE, set()),
        ([row(TEXT, APART, attention_mask=CAUSAL)], DENSE, {"attention-mask"}),
    ],
)
def test_faults_in_foreign_rows(foreign, rows, changes, expected):
    assert codes(foreign(rows, changes)) == expected


def test_tokenizer_gives_the_vocabularys_size(foreign):
    rows = [row(), row([5, DEMO.vocab_size(), 7, 2])]
    assert any("--tokenizer" in what for what in foreign(rows).not_checked)
    assert codes(foreign(rows, tokenizer="demo")) == {"vocabulary"}


def test_column_types(foreign, tmp_path):
    (tmp_path / "data").mkdir()
    writer = FileWriter(str(tmp_path / "data/x.mindrecord"))
    values = {name: np.array(value) for name, value in row(position_ids=range(13)).items()}
    arrays = {name: {"type": "int64", "shape": [-1]} for name in values}
    writer.add_schema(arrays | {"images": {"type": "bytes"}, "text": {"type": "string"}})
    writer.write_raw_data([values | {"images": b"\x89PNG", "text": "hello"}])
    writer.commit()
    assert codes(foreign(None)) == set()
    with_positions = foreign(None, columns("input_ids", "labels", "position_ids"))
    assert "column-type" in codes(with_positions, "warning")
    assert codes(foreign(None, {DATASET + "input_columns": ["text", "labels"]})) == {"column-type"}


def test_only_one_trainer_finds_numbered_files(foreign, tmp_path):
    rows = [row(TEXT, APART)] * 2
    graph = foreign(rows, MCORE | columns("input_ids", "labels"), shards=2)
    assert (codes(graph), codes(graph, "warning")) == (set(), {"numbered-files", "file-mode"})
    keyword = foreign(rows, MCORE | {"train_dataset_task.type": "KeyWordGenDataset"})
    assert codes(keyword) == {"files-not-found"}
    loader = {"type": "MindDataset", "dataset_files": str(tmp_path / "data")}
    pynative = foreign(rows, {"train_dataset": {"dataloader": loader}, "model": {"seq_length": 13}})
    assert codes(pynative) == {"files-not-found"}
    assert "reshard" in pynative.findings[0].fix


def test_a_renamed_foreign_shard_is_a_finding(foreign, tmp_path):
    write_foreign(tmp_path / "data/x.mindrecord", [row()])
    for suffix in ("", ".db"):
        (tmp_path / f"data/x.mindrecord{suffix}").rename(tmp_path / f"data/y.mindrecord{suffix}")
    [finding] = foreign(None).findings
    assert (finding.code, "renamed" in finding.problem) == ("unreadable-shard", True)


def test_another_split_is_held_against_eval_dataset(foreign, tmp_path):
    for split in ("train", "validation"):
        write_foreign(tmp_path / "data" / split / "x.mindrecord", [row()])
    assert codes(foreign(None)) == {"stray-files"}
    assert codes(foreign(None, split="validation")) == set()
    evaluation = {
        "eval_dataset.data_loader.dataset_dir": str(tmp_path / "data/validation"),
        "eval_dataset.input_columns": ["input_ids", "labels"],
    }
    result = foreign(None, evaluation, split="validation")
    assert (codes(result), codes(result, "warning")) == (set(), {"evaluation-length", "file-mode"})
