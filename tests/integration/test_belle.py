"""`python -m converters.belle` against the script that it replaces."""

import hashlib
import json
import shutil

import pytest
from mindspore.dataset import MindDataset

from converters.readers.pytorch import ShardDataset
from tests.support import DEMO_MODEL, SAMPLE
from tests.test_belle import belle


def digest(rows):
    sha = hashlib.sha256()
    for ids, labels in rows:
        sha.update(ids.astype("<i4").tobytes() + labels.astype("<i4").tobytes())
    return sha.hexdigest()


@pytest.mark.parametrize(
    ("length", "options"),
    [
        (512, []),
        (512, ["--compat", "--file_partition", "12", "--workers", "2"]),
        (512, ["--writer", "mindspore", "--file-partition", "3"]),
        (24, ["--compat"]),
    ],
)
def test_golden_digests_in_both_frameworks(assets, tmp_path, length, options):
    golden = json.loads((assets / f"golden/belle_baichuan2_{length}.json").read_text())
    result = belle(
        *("--input_glob", assets / golden["input"], "--model_file", assets / golden["tokenizer"]),
        *("--output_file", tmp_path / "b.mindrecord", "--seq_length", length, *options),
    )
    assert result.stdout.splitlines()[0] == "Transformed 1000 records."
    name = result.stdout.splitlines()[1].removeprefix("Transform finished, output files refer: ")
    dataset = MindDataset(name, ["input_ids", "labels"], num_parallel_workers=1, shuffle=False)
    assert digest(dataset.create_tuple_iterator(output_numpy=True)) == golden["sha256"]
    rows = ShardDataset(name)
    assert digest((r["input_ids"].numpy(), r["labels"].numpy()) for r in rows) == golden["sha256"]


def test_old_defaults_and_file_names(tmp_path):
    records = [json.loads(line) for line in SAMPLE.read_bytes().splitlines()]
    (tmp_path / "belle_chat_ramdon_10k.json").write_text(json.dumps(records, indent=4))
    shutil.copy(DEMO_MODEL, tmp_path)
    result = belle(cwd=tmp_path)
    assert result.stdout == (
        "Transformed 24 records.\nTransform finished, output files refer: ./belle512.mindrecord\n"
    )
    assert "24 read, 24 kept, 0 dropped" in result.stderr
    assert "padding" in result.stderr
    assert b'"desc":"belle_baichuan2"' in (tmp_path / "belle512.mindrecord").read_bytes()
    assert (tmp_path / "belle512.mindrecord.rejects.jsonl").read_text() == ""
    assert ShardDataset(tmp_path / "belle512.mindrecord")[0]["labels"].shape == (513,)
