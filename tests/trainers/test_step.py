"""What is refused or named when a job's step is read from its YAML."""

import pytest

from converters import MindshardError
from converters.trainers.config import read_training_job
from converters.trainers.step.batching import read_batching
from converters.trainers.step.model_limits import model_limits
from converters.trainers.step.update import read_update
from tests.jobs import LEGACY, MCORE, PYNATIVE, changed, on_ranks
from tools.loss.jobs import saved

SHARD, ROWS = "a.mindrecord", 25
GRAPH = changed(LEGACY, {"train_dataset.data_loader.dataset_files": [SHARD]})
EAGER = changed(PYNATIVE, {"train_dataset.dataloader.dataset_files": [SHARD]})
MODEL = "model.model_config."
INTERLEAVED = {"micro_batch_interleave_num": 2}
DYNAMIC = {"runner_wrapper.scale_sense": {"type": "DynamicLossScaleUpdateCell"}}
BFLOAT16 = {MODEL + "compute_dtype": "bfloat16"}


@pytest.fixture
def read(tmp_path):
    def read(base, changes, **settings):
        path = saved(changed(base, changes), tmp_path / "job.yaml")
        job = read_training_job(path)
        batching = read_batching(job, ROWS, [SHARD], **settings)
        update = read_update(job, batching.total_steps)
        notices = [*batching.limits, *update.limits, *model_limits(job, {}).notices]
        return update, [str(notice) for notice in notices]

    return read


@pytest.mark.parametrize(
    ("base", "changes", "settings", "words"),
    [
        (GRAPH, {"runner_config.batch_size": 26}, {}, "has no step on these 25 rows"),
        (GRAPH, {"runner_config.sink_size": 99}, {}, "has no step"),
        (GRAPH, {"train_dataset.drop_remainder": False}, {}, "short batch"),
        (GRAPH, {}, {"ranks": 0}, "at least 1"),
        (GRAPH, {}, {"ranks": 2}, "sets data_parallel to 1"),
        (GRAPH, {}, {"averaging": "mean"}, "one of micro-batch, rank, token"),
        (GRAPH, {"micro_batch_interleave_num": 3}, {}, "cannot be cut into 3 parts"),
        (GRAPH, INTERLEAVED | MCORE, {}, "cannot interleave"),
        (GRAPH, INTERLEAVED | {"calculate_per_token_loss": True}, {}, "cannot interleave"),
        (GRAPH, {MODEL + "param_init_type": "int8"}, {}, "no type of weights"),
        (GRAPH, {"optimizer.betas": [0.9]}, {}, "optimizer"),
        (GRAPH, {"lr_schedule.learning_rate": "high"}, {}, "learning_rate"),
        (GRAPH, {MODEL + "pet_config": {"pet_type": "ptuning2"}}, {}, "even the first loss"),
        (GRAPH, {"optimizer.betas": [0.9, 1]}, {}, "< 1.0 - at `betas"),
        (GRAPH, {"optimizer.eps": 0}, {}, "at `eps"),
        (GRAPH, {"optimizer.weight_decay": -1}, {}, "at `weight_decay"),
        (GRAPH, {"lr_schedule.learning_rate": -1}, {}, ">= 0.0 - at `lr_schedule.learning_rate"),
        (GRAPH, {"lr_schedule.warmup_steps": -1}, {}, "warmup_steps"),
        (GRAPH, {"lr_schedule.warmup_ratio": -0.1}, {}, "warmup_ratio"),
        (GRAPH, {"runner_wrapper.max_grad_norm": -1}, {}, "max_grad_norm"),
        (GRAPH, {MODEL + "pet_config": "lora"}, {}, "pet_config: Expected `object`"),
        (GRAPH, {"moe_config": 8}, {}, "moe_config: Expected `object`"),
        (EAGER, {"training.max_norm": -1}, {}, "training.max_norm"),
        (EAGER, {"training.global_batch_size": -2}, {}, "-2, is no multiple"),
        (EAGER, {"training.rampup_batch_size": [2, 2, 8]}, {}, "rampup_batch_size"),
        (EAGER, {}, {"ranks": 2}, "no multiple"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(read, base, changes, settings, words):
    with pytest.raises(MindshardError, match=words):
        read(base, changes, **settings)


@pytest.mark.parametrize(
    ("base", "changes", "words"),
    [
        (GRAPH, on_ranks(2, 2, full_batch=True), "With full_batch"),
        (GRAPH, on_ranks(2, 1, full_batch=True) | INTERLEAVED, "With micro_batch_interleave_num"),
        (GRAPH, on_ranks(2, 1, True) | {"parallel.gradients_mean": True}, "gradients_mean"),
        (GRAPH, on_ranks(2, 1, True) | {"parallel.loss_repeated_mean": False}, "loss_repeated"),
        (GRAPH, {"checkpoint": {"load_path": "old", "no_load_optim": False}}, "resumes"),
        (GRAPH, {"data_skip_steps": 5}, "skips steps"),
        (GRAPH, {"use_skip_data_by_global_norm": True}, "use_skip_data_by_global_norm"),
        (GRAPH, {"runner_wrapper.type": "TrainOneStepCell"}, "the wrapper TrainOneStepCell"),
        (GRAPH, {"optimizer.use_fused": True}, "the rates of a fused optimizer"),
        (GRAPH, {"lr_schedule.warmup_epochs": 1}, "this schedule"),
        (GRAPH, {"grouped_lr_schedule": {"default": {}}}, "grouped_lr_schedule"),
        (
            GRAPH,
            {"optimizer": {"type": "AdamWeightDecay"}, MODEL + "param_init_type": "float16"},
            "moments have 16 bits",
        ),
        (GRAPH, DYNAMIC, "no step overflows"),
        (GRAPH, {"runner_wrapper": None}, "no step overflows"),
        (GRAPH, DYNAMIC | BFLOAT16 | {MODEL + "param_init_type": "float16"}, "no step overflows"),
        (GRAPH, MCORE | {MODEL + "hidden_dropout": None}, "0.1 if the YAML leaves it out"),
        (EAGER, {"training.global_batch_size": 4}, "The launcher decides"),
        (EAGER, {"checkpoint.load_path": "old"}, "resumes"),
        (EAGER, {"model.calculate_per_token_loss": True}, "calculate_per_token_loss"),
        (EAGER, {"parallelism.context_parallel": 2}, "context_parallel"),
        (EAGER, {"parallelism.disable_gradient_division": False}, "disable_gradient_division"),
        (EAGER, {"optimizer.enable_fused_opt": True}, "the rates of a fused optimizer"),
        (EAGER, {"optimizer.weight_decay_exclude": ["embedding"]}, "weight_decay_exclude"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_assumed_or_not_followed_is_named(read, base, changes, words):
    assert [words in text for text in read(base, changes)[1]] == [True]


@pytest.mark.parametrize(
    ("base", "changes"),
    [
        (GRAPH, on_ranks(2, 1, full_batch=True)),
        (GRAPH, on_ranks(1, 2, full_batch=True) | INTERLEAVED),
        (GRAPH, on_ranks(2, 2, full_batch=True) | {"calculate_per_token_loss": True}),
        (GRAPH, DYNAMIC | BFLOAT16),
        (GRAPH, {"checkpoint.load_path": "weights"}),
        (GRAPH, MCORE | {MODEL + "hidden_dropout": None, MODEL + "model_type": "telechat"}),
        (EAGER, {"checkpoint": {"load_path": "weights", "no_load_optim": True}}),
    ],
)
def test_these_need_no_warning(read, base, changes):
    assert read(base, changes)[1] == []


@pytest.mark.parametrize(
    ("changes", "max_norm"),
    [
        (on_ranks(1, 2, full_batch=True), 1.0),
        (on_ranks(1, 1, full_batch=True) | {"parallel_config.pipeline_stage": 2}, 1.0),
        (on_ranks(1, 1, full_batch=True) | INTERLEAVED, None),
        ({"runner_config.gradient_accumulation_steps": 2}, None),
    ],
)
def test_only_the_wrapper_for_micro_batches_clips_without_being_told(read, changes, max_norm):
    update, _ = read(GRAPH, changes | {"runner_wrapper": {"type": "MFTrainOneStepCell"}})
    assert update.max_norm == max_norm
