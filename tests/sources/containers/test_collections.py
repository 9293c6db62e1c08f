import datasets
import pytest

from converters import MindshardError, convert
from converters.readers import open_shards
from tests.support import write_jsonl

RECORDS = [{"prompt": f"问{number}", "completion": "答"} for number in range(10)]
SPLITS = {"train_sft": RECORDS[:6], "dev": RECORDS[6:8], "testing": RECORDS[8:], "extra": RECORDS}


@pytest.fixture
def rows(tmp_path):
    def run(data, **settings):
        folder = tmp_path / "out"
        manifest = convert(
            data, tokenizer="demo", seq_length=16, output=folder, overwrite=True, **settings
        )
        run.manifest = manifest
        return {
            s: [r["input_ids"].tolist() for r in open_shards(folder, s)] for s in manifest.splits
        }

    run.expected = run(write_jsonl(tmp_path / "all.jsonl", RECORDS))["train"]
    return run


def test_a_saved_folder_with_aliases_and_slices(rows, tmp_path):
    splits = datasets.DatasetDict({k: datasets.Dataset.from_list(v) for k, v in SPLITS.items()})
    splits.save_to_disk(tmp_path / "saved")
    every = rows.expected
    for data in (SPLITS, splits, tmp_path / "saved"):
        assert rows(data) == {"train": every[:6], "validation": every[6:8], "test": every[8:]}
        assert "[extra] was left out" in rows.manifest.warnings[0]
        assert rows(data, split="train[:2]") == {"train": every[:2]}
        assert rows(data, split="extra[50%:-1]", into="test") == {"test": every[5:9]}
        with pytest.raises(MindshardError, match="has no split 'other'"):
            rows(data, split="other")


def test_a_dataset_repository_with_configs(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    repository = tmp_path / "repository"
    repository.mkdir()
    write_jsonl(repository / "a.jsonl", RECORDS[:4])
    write_jsonl(repository / "b.jsonl", RECORDS[4:])
    configs = "".join(f"- config_name: {name}\n  data_files: {name}.jsonl\n" for name in "ab")
    (repository / "README.md").write_text(f"---\nconfigs:\n{configs}---\n")
    assert rows(f"hub:{repository}", config="b", split="train[1:3]") == {
        "train": rows.expected[5:7]
    }
    with pytest.raises(MindshardError, match="Check its name, config and revision"):
        rows(f"hub:{repository}", config="c")
