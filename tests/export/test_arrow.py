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
