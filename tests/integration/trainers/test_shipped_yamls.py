"""Every fine-tuning YAML of three MindFormers branches, finished and given to MindFormers."""

import re
from collections import Counter

import pytest
import yaml

from converters import MindshardError, convert
from converters.checks.doctor.diagnosis import diagnose
from converters.checks.doctor.fixing import fix
from converters.core.manifest import Manifest
from converters.runs import read_job
from converters.trainers.config import read_training_job
from converters.trainers.finishing import SplitDescription, finished_yaml, target_for
from converters.trainers.step.model_limits import model_limits
from tests.support import SAMPLE
from tools.mindformers_cpu.graph import first_evaluation_batch, first_step

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("mindformers")]

REFUSED = {
    "cogvlm2|qwenvl|mllama": "takes images",
    "whisper": "takes audio",
    "txtcls": "is a classifier",
    "gpt2_small_(lora_)?fp16|deepseek3": "train on the prompts",
    "yizhao": "attention mask",
    "finetune_eval": "has no train_dataset",
}
LIMITS = {  # of a replay, as docs/loss-parity.md shows them
    "followed": 62,
    "followed with assumptions": 55,
    "grouping_assumed": 44,
    "no_overflow_assumed": 34,
    "extra_loss_not_followed": 8,
    "lora_not_followed": 5,
    "dropout_not_followed": 3,
    "update_not_followed": 1,
    "random weights": 4,
}
OURS = {"train_dataset", "train_dataset_task", "parallel", "model", "seed"}


def comments(text):
    """Those of the loader go with it, and a finished file starts with a list of its changes."""
    text = re.sub(r"\n  data_loader:.*(\n+    .*)*", "", text)
    return Counter(re.findall(r"(?:^| )(#.*?) *$", text, re.MULTILINE))


def limits_of_replay(folder, config):
    """Their codes. With none, or only with assumptions, every step must have a rate and rows."""
    try:
        job = read_job(folder, config)
        notices = [*job.limits, *model_limits(job.job, {}).notices]
    except MindshardError as error:
        return [re.search("random weights|$", str(error))[0] or str(error)]
    codes = [notice.code for notice in notices]
    if all(code.endswith("_assumed") for code in codes):
        assert job.update.adam and job.learning_rate(job.total_steps) >= 0
        assert job.rows.of(job.total_steps)
        codes.append("followed with assumptions" if codes else "followed")
    return codes


def evaluation_of(config, folder):
    """With do_eval on, the job gets batches that its model takes, or evaluation is turned off."""
    on, new = config.with_name("on.yaml"), config.with_name("evaluating.yaml")
    on.write_text(re.sub(r"(?m)^do_eval:.*\n", "", config.read_text()) + "do_eval: True\n")
    diagnosis, changes = fix(folder, on, new)
    assert changes and not diagnosis.faults
    codes = [finding.code for finding in diagnosis.findings if "evaluation" in finding.code]
    if "evaluation-off" not in codes:
        batch = first_evaluation_batch(new)
        assert [*batch] == ["input_ids", "labels"]
        size = int(re.search(r"of (\d+) rows?, each", diagnosis.evaluation)[1])
        assert batch["input_ids"].shape == batch["labels"].shape == (size, 16)
    return codes[0] if codes else "wired"


def test_each_is_finished_or_refused_with_a_reason(assets, tmp_path):
    sets: dict[tuple, Manifest] = {}
    finished, built, limits, evaluations = 0, set(), Counter(), {}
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
            records += [{"prompt": f"{number}", "completion": "答"} for number in range(200)]
            sets[key] = convert(records, output=folder, validation=128, **settings)
        rows = SplitDescription.of(sets[key], folder)
        (mine := tmp_path / "train.yaml").write_text(text := finished_yaml(path, rows))
        finished += 1
        limits.update(limits_of_replay(folder, mine))

        old, new = (yaml.load(one, yaml.CSafeLoader) for one in (path.read_text(), text))
        assert {k: v for k, v in new.items() if k not in OURS} == {
            k: v for k, v in old.items() if k not in OURS
        }, path
        assert not comments(path.read_text()) - comments(text), path
        content = yaml.dump(new, Dumper=yaml.CSafeDumper)
        if content in built:  # many are the same in two branches
            continue
        built.add(content)
        diagnosis = diagnose(folder, mine)
        assert not diagnosis.faults, path
        assert not any(finding.code.startswith("unknown") for finding in diagnosis.findings), path

        kind = repr([job.model.type, job.ranks.full_batch, job.ranks.micro_batches > 1, key])
        if (kind := kind + repr([old.get("eval_dataset"), old.get("metric")])) not in evaluations:
            evaluations[kind] = evaluation_of(mine, folder)

        step, arch = first_step(mine), old["model"].get("arch", {}).get("type", "mcore")
        ids, labels = step.arguments["input_ids"], step.arguments["labels"]
        model_shifts = arch != "mcore" and "GLM" not in arch and "telechat3" not in path.name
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
    assert finished == 137
    assert limits == LIMITS
    assert {*evaluations.values()} == {"wired", "evaluation-pipeline", "evaluation-off"}
