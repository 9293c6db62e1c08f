import json
import shutil
from itertools import accumulate, pairwise

import datasets
import pyarrow.parquet
import pytest

from converters import MindshardError
from converters.export.arrow import export
from tests.support import SAMPLE, invoke


def test_a_datasets_folder_and_parquet_hold_the_same_rows(converted, tmp_path):
    result = converted(SAMPLE, target="shifted", seq_length=64, validation=4)
    assert invoke("export", result.folder, "--output", tmp_path / "d").exit_code == 0
    saved = datasets.load_from_disk(tmp_path / "d")
    assert (saved["train"].to_list(), len(saved["validation"])) == (result.rows, 4)
    roundabout = f"{result.folder}/../{result.folder.name}"
    assert export(roundabout, tmp_path / "p", "parquet", None, "stored") == {
        "train": 20,
        "validation": 4,
    }
    assert pyarrow.parquet.read_table(tmp_path / "p/train.parquet").to_pylist() == result.rows
    export(str(result.folder), tmp_path / "t", "datasets", "train", "transformers")
    unshifted = [[-100, *row["labels"]] for row in result.rows]
    assert list(datasets.load_from_disk(tmp_path / "t")["labels"]) == unshifted
    with pytest.raises(MindshardError, match="already exists"):
        export(str(result.folder), tmp_path / "p", "parquet", None, "stored")


@pytest.mark.parametrize("format", ["parquet", "datasets"])
@pytest.mark.parametrize("split", ["train", "validation"])
def test_a_flipped_bit_is_refused(converted, tmp_path, format, split):
    result = converted(SAMPLE, seq_length=64, validation=4)
    shard = result.folder / result.manifest.splits[split].shards[0]
    content = bytearray(shard.read_bytes())
    content[-1] ^= 1
    shard.write_bytes(content)
    with pytest.raises(MindshardError, match=f"{split}/{shard.name}: is damaged: its SHA-256"):
        export(str(result.folder), tmp_path / "exported", format, None, "stored")
    assert not (tmp_path / "exported").exists()


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"target": "shifted"}, "their labels are shifted already"),
        ({"target": "packed"}, "their labels are shifted already"),
        ({"target": "aligned-qwen"}, "their labels are named target_ids"),
        ({"target": "aligned", "padding": "random"}, "left padding"),
        ({"target": "aligned"}, None),
    ],
)
def test_stored_rows_that_a_trainer_would_misread_are_named(converted, tmp_path, settings, reason):
    said = invoke("export", converted(SAMPLE, **settings).folder, "--output", tmp_path / "d").stderr
    assert reason in said and "--view transformers" in said if reason else "Warning" not in said


def targets_with_contexts(ids, labels, ends):
    for start, end in pairwise([0, *ends]):
        yield from ((ids[start : n + 1], labels[n]) for n in range(start, end) if labels[n] != -100)


@pytest.mark.parametrize("settings", [{}, {"pack_split": True}, {"train": "everything"}])
@pytest.mark.parametrize("length", [17, 64])
def test_packed_rows_predict_what_the_stored_ones_do(converted, tmp_path, settings, length):
    result = converted(SAMPLE, target="packed", seq_length=length, **settings)
    export(str(result.folder), tmp_path / "t.parquet", "parquet", None, "transformers")
    rows = pyarrow.parquet.read_table(tmp_path / "t.parquet").to_pylist()
    assert len({(len(row["input_ids"]), len(row["seq_lengths"])) for row in rows}) == 1
    for row, stored in zip(rows, result.rows, strict=True):
        ids, labels, positions = row["input_ids"], row["labels"], row["position_ids"]
        assert positions == [n for size in row["seq_lengths"] for n in range(size)]
        assert all(label == -100 for label, n in zip(labels, positions, strict=True) if n == 0)
        found = targets_with_contexts(ids, [*labels[1:], -100], accumulate(row["seq_lengths"]))
        wanted = (stored[name] for name in ("input_ids", "labels", "actual_seq_len"))
        assert list(found) == list(targets_with_contexts(*wanted))


@pytest.mark.parametrize("view", ["stored", "transformers"])
@pytest.mark.parametrize("target", ["paired", "seq2seq"])
def test_rows_of_two_texts_need_no_settings(converted, tmp_path, target, view):
    record = {"prompt": "你好", "chosen": "好", "rejected": "不"}
    folder = converted([record], target=target).folder
    result = invoke("export", folder, "--view", view, "--output", tmp_path / "t.parquet")
    assert result.exit_code == 0 and "Warning" not in result.stderr
    assert "seq_lengths" not in pyarrow.parquet.read_schema(tmp_path / "t.parquet").names


def test_a_pair_with_unscored_tokens_within_an_answer_is_refused(converted, tmp_path):
    """TRL's columns have no place for the newline, so its model would not see it."""
    family = {"user": "{bos}{text}", "answer": "{text}{eos}", "after_answer": "\n", "end": "{eos}"}
    (template := tmp_path / "family.yaml").write_text(json.dumps(family))
    record = {"prompt": "你好", "chosen": "好", "rejected": "不"}
    folder = converted([record], target="paired", template=str(template)).folder
    with pytest.raises(MindshardError, match="row 0: is not one shared prompt"):
        export(str(folder), tmp_path / "t.parquet", "parquet", None, "transformers")
    assert not (tmp_path / "t.parquet").exists()


def test_every_split_is_exported_also_without_a_manifest(converted, tmp_path):
    folder = converted(SAMPLE, seq_length=64, validation=4).folder
    (folder / "manifest.json").unlink()
    (folder / "test").mkdir()
    found = export(str(folder), tmp_path / "all", "parquet", None, "stored")
    assert found == {"train": 20, "validation": 4}
    assert export(str(folder), tmp_path / "one", "parquet", "train", "stored") == {"train": 20}


def test_splits_with_other_columns_are_refused(converted, tmp_path):
    for split, target in (("train", "aligned"), ("validation", "aligned-qwen")):
        folder = converted(SAMPLE, target=target, seq_length=64).folder
        shutil.copytree(folder / "train", tmp_path / "set" / split)
    result = invoke("export", tmp_path / "set", "--output", tmp_path / "all")
    assert result.exit_code == 2 and "its splits differ in columns" in result.stderr
    assert not (tmp_path / "all").exists()
    assert export(str(tmp_path / "set"), tmp_path / "one", "parquet", "validation", "stored")
