"""Every fine-tuning YAML of three MindFormers branches, finished and given to MindFormers."""

import re
from collections import Counter

import pytest
import yaml

from converters import MindshardError, convert
from converters.checks.doctor.diagnosis import diagnose
from converters.core.manifest import Manifest
from converters.trainers.config import read_training_job
from converters.trainers.finishing import SplitDescription, finished_yaml, target_for
from tests.support import SAMPLE
from tools.mindformers_cpu.graph import first_step

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("mindformers")]

REFUSED = {
    "cogvlm2|qwenvl|mllama": "takes images",
    "whisper": "takes audio",
    "txtcls": "is a classifier",
    "gpt2_small_(lora_)?fp16": "train on the prompts",
    "yizhao": "attention mask",
    "finetune_eval": "has no train_dataset",
}
OURS = {"train_dataset", "train_dataset_task", "parallel", "model", "seed"}


def comments(text):
    """Those of the loader go with it, and a finished file starts with a list of its changes."""
    text = re.sub(r"\n  data_loader:.*(\n+    .*)*", "", text)
    return Counter(re.findall(r"(?:^| )(#.*?) *$", text, re.MULTILINE))


def test_each_is_finished_or_refused_with_a_reason(assets, tmp_path):
    sets: dict[tuple, Manifest] = {}
    finished, built = 0, set()
    for path in sorted(assets.glob("mindformers-configs/*/*.yaml")):
        if reason := next((r for name, r in REFUSED.items() if re.search(name, path.name)), None):
            with pytest.raises(MindshardError, match=reason):
                convert(SAMPLE, tokenizer="demo", train_config=path, output=tmp_path / "refused")
            continue
        # Rows of the job's own length would take gigabytes, so the flag overrides it.
        job = read_training_job(path)
        assert job.seq_length
        length = 2048 if job.packs else 16
        key = target_for(job, length)
        folder = tmp_path / key
        if key not in sets:
            records = [{"prompt": "问" * 9, "completion": "答" * (length - 12)}] * 600
            settings = {"tokenizer": "demo", "seq_length": length, "train_config": path}
            sets[key] = convert(records, output=folder, **settings)
        rows = SplitDescription.of(sets[key], folder)
        (mine := tmp_path / "train.yaml").write_text(text := finished_yaml(path, rows))
        finished += 1

        old, new = (yaml.load(one, yaml.CSafeLoader) for one in (path.read_text(), text))
        assert {k: v for k, v in new.items() if k not in OURS} == {
            k: v for k, v in old.items() if k not in OURS
        }, path
        assert not comments(path.read_text()) - comments(text), path
        content = yaml.dump(new, Dumper=yaml.CSafeDumper)
        if content in built:  # many are the same in two branches
            continue
        built.add(content)
        assert diagnose(folder, mine).faults == 0, path

        step, arch = first_step(mine), old["model"].get("arch", {}).get("type", "mcore")
        ids, labels = step.arguments["input_ids"], step.arguments["labels"]
        model_shifts = arch != "mcore" and "GLM" not in arch
        assert (
            ids.shape
            == labels.shape
            == (step.config.runner_config.batch_size, length + model_shifts)
        ), path
        targets = labels[:, 1:] if model_shifts else labels[:, :-1]
        assert (targets != -100).any() and ((targets == ids[:, 1:]) | (targets == -100))[
            :, :-2
        ].all()
        if arch == "mcore":
            assert step.arguments["actual_seq_len"].max() == length
            assert step.rows_per_micro_batch == 1
        else:
            assert list(step.arguments) == ["input_ids", "labels"]
    assert finished == 138
