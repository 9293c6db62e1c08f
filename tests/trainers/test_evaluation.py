"""Evaluation in a finished YAML, and `doctor`'s check of it."""

import shutil
from pathlib import Path

import pytest
import yaml

from converters import MindshardError, convert
from converters.checks.doctor.diagnosis import diagnose
from converters.checks.doctor.fixing import fix
from converters.checks.verify import verify
from converters.encoding.templates.choice import TemplateSpec
from converters.encoding.vocabularies.model_files import ModelFiles
from converters.layouts.registry import LAYOUTS
from converters.mindrecord.reader import ShardSet
from converters.pipeline.reshard import reshard
from converters.pipeline.target_warnings import warnings_on_target
from converters.preview.dry_run import dry_run
from tests.support import chat, invoke
from tools.loss.jobs import TRAINING, changed, on_ranks, saved

RECORDS = [chat("你好", f"再见{number}") for number in range(40)]
LOADER, ARCH = "eval_dataset.data_loader", "model.arch.type"
JOB = changed(
    TRAINING,
    {
        "do_eval": True,
        "train_dataset.data_loader": {"type": "MindDataset", "dataset_dir": ""},
        LOADER: {"type": "MindDataset", "dataset_dir": "", "shuffle": False},
        "eval_dataset.input_columns": ["input_ids", "labels"],
        "eval_dataset.drop_remainder": True,
        "eval_dataset_task.type": "CausalLanguageModelDataset",
        ARCH: "LlamaForCausalLM",
        "model.model_config.seq_length": 16,
    },
)
GLM = {ARCH: "ChatGLM2ForConditionalGeneration"}
PIPELINE = on_ranks(1, 1, full_batch=True) | {"parallel_config.pipeline_stage": 2}


@pytest.fixture
def finish(converted, tmp_path):
    def run(changes=None, **settings):
        config = saved(changed(JOB, changes or {}), tmp_path / "job.yaml")
        settings = {"seq_length": 16, "validation": 5, "train_config": config} | settings
        return converted(RECORDS, **settings)

    return run


def content(path):
    return yaml.safe_load((path / "train.yaml" if path.is_dir() else path).read_text())


def evaluation_files(path):
    return [Path(name) for name in content(path)["eval_dataset"]["data_loader"]["dataset_files"]]


def codes(folder, config=None, **options):
    findings = diagnose(folder, config or folder / "train.yaml", **options).findings
    return {(finding.code, finding.severity) for finding in findings}


@pytest.mark.parametrize(
    ("changes", "settings", "reason"),
    [
        ({}, {"validation": None}, "no validation split"),
        ({}, {"validation": 1}, "It needs 2 rows"),
        (on_ranks(4, 2, full_batch=True), {}, "It needs 8 rows"),
        ({"use_legacy": False}, {}, "only logits"),
        ({ARCH: "Baichuan7BV2ForCausalLM"}, {}, "adds 1 to its mask"),
        ({ARCH: "QwenForCausalLM"}, {}, "adds 1 to its mask"),
        ({ARCH: "Baichuan13BV2ForCausalLM"} | PIPELINE, {}, "pipeline_stage"),
    ],
)
def test_an_evaluation_that_cannot_be_right_is_turned_off(
    finish, tmp_path, changes, settings, reason
):
    result = finish(changes, **settings)
    [warning] = [warning for warning in result.manifest.warnings if "turned off" in warning]
    assert reason in warning and content(result.folder)["do_eval"] is False
    assert not codes(result.folder) and not list(result.folder.glob("*.evaluation"))
    unfinished = saved(content(result.folder) | {"do_eval": True}, tmp_path / "on.yaml")
    [(code, severity)] = codes(result.folder, unfinished) - {("dataset-strategy", "fault")}
    assert code.startswith("evaluation") and severity == "fault"
    diagnosis, fixed = fix(result.folder, unfinished, tmp_path / "new.yaml")
    assert fixed and [finding.code for finding in diagnosis.findings] == ["evaluation-off"]
    with pytest.raises(MindshardError, match="turned off"):
        finish(changes, **settings, strict=True)


def test_a_row_whose_only_answer_is_cut_off_is_not_evaluated(converted, tmp_path):
    records = [chat("你好", f"再见{number}") for number in range(9)]  # 195 你好 196 | 再见
    config = saved(JOB, tmp_path / "job.yaml")
    folder = converted(records, train_config=config, seq_length=3, validation=4).folder
    assert content(folder)["do_eval"] is False
    assert "does not fill one batch" in (folder / "train.yaml").read_text()
    assert not verify(folder).faults


def test_the_pynative_trainer_never_evaluates(converted, tmp_path):
    dataset = {"dataloader": {"type": "MindDataset"}}
    job = {"train_dataset": dataset, "eval_dataset": {**dataset}, "model": {"seq_length": 256}}
    config = saved(job, tmp_path / "job.yaml")
    result = converted(RECORDS, train_config=config, validation=5)
    assert "never evaluates" in result.manifest.warnings[0]
    assert "eval_dataset" not in content(result.folder) and not codes(result.folder)
    assert ("evaluation-model", "warning") in codes(result.folder, config)


@pytest.mark.parametrize(
    ("changes", "code"),
    [(PIPELINE, "evaluation-pipeline"), ({"eval_step_interval": -1}, "evaluation-interval")],
)
def test_what_may_go_wrong_is_wired_with_a_warning(finish, changes, code):
    result = finish(changes)
    assert len(result.manifest.warnings) == 1 and content(result.folder)["do_eval"]
    assert codes(result.folder) == {(code, "warning")}


def test_a_job_that_does_not_evaluate_is_left_so(finish, tmp_path):
    result = finish({"do_eval": False})
    assert content(result.folder)["eval_dataset"] == JOB["eval_dataset"]
    assert not result.manifest.warnings and "set do_eval: True" in result.manifest.remarks[-1]

    config = saved(content(result.folder) | {"do_eval": True}, tmp_path / "on.yaml")
    new = tmp_path / "new.yaml"
    printed = invoke("doctor", result.folder, "--config", config, "--fix", new).stderr
    assert "2 batches of 2 rows" in printed and "skips 1 of the 5 rows" in printed
    assert evaluation_files(new) == [tmp_path / "new.yaml.evaluation/rows"]
    assert not codes(result.folder, new) and not codes(result.folder, new, split="validation")
    assert "2 batches of 2 rows" in invoke("doctor", result.folder, "--config", new).stderr
    assert not list(tmp_path.glob(".*"))

    shutil.rmtree(result.folder / "validation")
    assert fix(result.folder, result.folder / "train.yaml", new)[1]


def test_the_users_own_set_is_kept_and_checked(finish, converted, tmp_path):
    for length, is_right in ((15, True), (16, False)):
        own = converted(RECORDS, seq_length=length).folder / "train"
        result = finish({f"{LOADER}.dataset_dir": str(own)})
        assert content(result.folder)["eval_dataset"]["data_loader"]["dataset_dir"] == str(own)
        assert "does not read the validation split" in result.manifest.remarks[-1]
        assert ["rows of 16 tokens" in w for w in result.manifest.warnings] == [True] * (
            not is_right
        )
        assert codes(result.folder) == (set() if is_right else {("evaluation-length", "fault")})

    text = {LOADER: {"type": "ADGenDataLoader", "dataset_dir": "dev.json"}}
    result = finish(GLM | text | {"metric.type": "ADGENMetric"})
    assert content(result.folder)["metric"] == {"type": "ADGENMetric"}
    assert "ADGenDataLoader" in diagnose(result.folder, result.folder / "train.yaml").not_checked[0]


def test_a_path_to_the_split_itself_is_no_set_of_ones_own(finish, tmp_path):
    result = finish({f"{LOADER}.dataset_dir": str(tmp_path / "out0/validation")}, strict=True)
    assert evaluation_files(result.folder) == [result.folder / "train.yaml.evaluation/rows"]


def test_nor_is_it_for_a_dry_run(tmp_path):
    job = changed(JOB, {f"{LOADER}.dataset_dir": str(tmp_path / "out/validation")})
    settings = {
        "tokenizer": "demo",
        "validation": 5,
        "train_config": saved(job, tmp_path / "a.yaml"),
    }
    assert dry_run(RECORDS, output=tmp_path / "out", **settings).warnings == []
    assert dry_run(RECORDS, output=tmp_path / "other", **settings).warnings


def test_an_alias_of_the_training_data_gets_a_section_of_its_own(converted, tmp_path):
    job = changed(JOB, {"train_dataset.data_loader.dataset_dir": "/data/old"})
    job["eval_dataset"] = job["train_dataset"]
    folder = converted(RECORDS, train_config=saved(job, tmp_path / "j.yaml"), validation=5).folder
    assert content(folder)["train_dataset"]["data_loader"]["dataset_dir"] == str(folder / "train")
    assert len(ShardSet(evaluation_files(folder))) == 5 and not codes(folder)


@pytest.mark.parametrize("changes", [{}, GLM])
def test_evaluation_follows_a_set_that_is_resharded_or_moved(finish, tmp_path, changes):
    folder = finish(changes).folder
    flat, back, moved = tmp_path / "flat/x.mindrecord", tmp_path / "back", tmp_path / "moved"
    flat.parent.mkdir()
    reshard(folder, flat, flat=True, shards=2)
    reshard(flat.with_name("x.mindrecord0"), back)
    reshard(back, back, shards=3, overwrite=True)
    for place, config in ((flat, flat.with_name("x.mindrecord.train.yaml")), (back, back)):
        files = evaluation_files(config)
        assert files[0].is_relative_to(config.parent if place == flat else back)
        assert len(ShardSet(files)) == 5
        assert not verify(place).faults and not codes(place, config if place == flat else None)

    back.rename(moved)
    assert codes(moved) == {("files-not-found", "fault"), ("evaluation-data", "fault")}
    assert fix(moved, moved / "train.yaml", new := tmp_path / "new.yaml")[1]
    assert len(ShardSet(evaluation_files(new))) == 5 and not codes(moved, new)

    convert(RECORDS, tokenizer="demo", output=folder, overwrite=True)
    assert not list(folder.glob("train.yaml*"))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"eval_dataset.drop_remainder": False}, ("evaluation-batch", "fault")),
        ({"runner_config.batch_size": 6}, ("evaluation-batch", "fault")),
        ({"eval_dataset.input_columns": ["input_ids"]}, ("evaluation-data", "fault")),
        ({"eval_dataset.input_columns": ["input_ids", "x"]}, ("evaluation-data", "fault")),
        ({"eval_dataset.input_columns": ["labels", "input_ids"]}, ("evaluation-rows", "fault")),
        ({"eval_dataset_task": None}, ("evaluation-data", "fault")),
        ({f"{LOADER}.phase": "eval"}, ("loader-keys", "fault")),
        ({"metric.type": "ADGENMetric"}, ("evaluation-data", "fault")),
    ],
)
def test_doctor_finds_a_broken_evaluation(finish, tmp_path, changes, expected):
    folder = finish().folder
    broken = saved(changed(content(folder), changes), tmp_path / "broken.yaml")
    assert expected in codes(folder, broken)


def test_a_yaml_for_evaluation_alone_is_still_checked(converted, tmp_path):
    folder = converted(RECORDS, seq_length=16, validation=5).folder
    job = changed(JOB, {f"{LOADER}.dataset_dir": str(folder / "validation"), "train_dataset": None})
    found = codes(folder, saved(job, tmp_path / "job.yaml"), split="validation")
    assert found == {("evaluation-length", "warning")}


def test_doctor_notices_the_rows_of_another_set(finish, tmp_path):
    folder, other = finish().folder, finish(seed=7).folder
    mixed = content(folder) | {"eval_dataset": content(other)["eval_dataset"]}
    assert codes(folder, saved(mixed, tmp_path / "m.yaml")) == {("evaluation-data", "warning")}


@pytest.mark.parametrize(
    ("config", "target", "warns"),
    [(None, "aligned", True), (None, "shifted", False), ("llama", "aligned", False)],
)
def test_a_familys_name_judges_the_target(tmp_path, config, target, warns):
    (path := tmp_path / "config.json").write_text(f'{{"model_type": "{config}"}}')
    model = ModelFiles("model", {path.name: path} if config else {})
    for family in ("telechat3", "glm4", "chatglm3", "telechat2"):
        notices = warnings_on_target(model, [TemplateSpec(family)], LAYOUTS[target])
        assert ["--target shifted" in str(n) for n in notices] == [True] * (
            warns and "2" not in family
        )


def test_of_two_paths_the_one_that_the_trainer_reads_is_checked(finish, tmp_path):
    """MindFormers replaces dataset_files with what it finds in dataset_dir."""
    folder = finish().folder
    both = changed(content(folder), {f"{LOADER}.dataset_dir": str(folder / "train")})
    assert ("evaluation-length", "fault") in codes(folder, saved(both, tmp_path / "both.yaml"))
