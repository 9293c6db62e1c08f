"""A paired set through every reader and command, and through TRL."""

import pytest
import yaml

from converters import MindshardError, convert
from converters.checks.doctor.diagnosis import diagnose
from tests.support import ROOT, SAMPLE

PAIRS = ROOT / "examples/data/pairs.jsonl"
DPO_JOB = """\
train_dataset: &train_dataset
  data_loader: {type: MindDataset, dataset_dir: ""}
  input_columns: [chosen_input_ids, rejected_input_ids]
train_dataset_task: {type: DPODataset, dataset_config: *train_dataset}
model:
  model_config: {type: LlamaConfig, seq_length: 64, rl_config: {rl_type: dpo, beta: 0.3}}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("pairs") / "set"
    convert(PAIRS, tokenizer="demo", target="paired", seq_length=64, shards=2, output=path)
    return path


def codes(path, config):
    return {
        finding.code for finding in diagnose(path, config).findings if finding.severity == "fault"
    }


def test_a_dpo_job_is_finished_and_others_are_refused(folder, converted, tmp_path):
    (job := tmp_path / "job.yaml").write_text(DPO_JOB)
    assert codes(folder, folder / "mindformers.yaml") == set()
    assert codes(folder, job) >= {"column-order", "dpo-settings"}
    result = converted(PAIRS, train_config=job, seq_length=None)
    assert codes(result.folder, result.folder / "train.yaml") == set()
    finished = yaml.safe_load((result.folder / "train.yaml").read_text())
    assert finished["model"]["model_config"]["rl_config"]["beta"] == 0.3
    assert (
        finished["train_dataset"]["construct_args_key"]
        == finished["train_dataset"]["output_columns"]
    )
    assert sorted(finished["train_dataset"]["input_columns"]) == sorted(result.rows[0])

    plain = converted(SAMPLE, seq_length=64).folder
    assert "pairs" in codes(plain, folder / "mindformers.yaml") & codes(
        folder, plain / "mindformers.yaml"
    )
    with pytest.raises(MindshardError, match="no DPO job"):
        converted(PAIRS, target="paired", train_config=plain / "mindformers.yaml")
