"""`replay`: what a MindFormers job should log at each step."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TextIO, TypeAlias, TypedDict, get_args, overload

from converters.core.errors import MindshardError
from converters.core.extras import needs_extra
from converters.core.files import PathName
from converters.core.files.addresses import refuse_addresses
from converters.core.files.own_files import check_replaceable
from converters.core.recipe import SPLITS, SplitName
from converters.core.version import VERSION
from converters.core.wording import printable
from converters.pipeline.progress import Progress
from converters.readers.ranks import RankRule
from converters.runs.record import (
    Limit,
    MistakenRun,
    ReplayHeading,
    ReplayStep,
    SplitHeading,
    write_line,
)
from converters.runs.replaying.caveats import faults_of, precision_limits
from converters.runs.replaying.split_rows import SplitRows
from converters.trainers.step.batching import Averaging
from converters.trainers.step.model_limits import model_limits
from converters.trainers.step.schedule import Schedule

if TYPE_CHECKING:
    from typing_extensions import Unpack  # `typing` has it from Python 3.11 on

with needs_extra("torch", "Replaying a job"):
    import torch

    from converters.runs.replaying import models
    from converters.runs.replaying.job_steps import read_job
    from converters.runs.replaying.mistaken_runs import mistaken_runs
    from converters.runs.replaying.processes import this_process
    from converters.runs.replaying.split_loss import SplitReplay, losses_of, summed_losses
    from converters.runs.replaying.training import Training

ComputeType = Literal["float32", "bfloat16", "float16"]
Model: TypeAlias = PathName | torch.nn.Module

_STANDING_STILL = Schedule("ConstantWarmUpLR", learning_rate=0.0)


@dataclass(frozen=True)
class Replay:
    """What `replay` returns, and its file holds."""

    heading: ReplayHeading
    mistakes: list[MistakenRun] = field(default_factory=list)
    steps: list[ReplayStep] = field(default_factory=list)


class _ReplaySettings(TypedDict, total=False):
    steps: int | None
    frozen: bool
    layers: int | None
    averaging: Averaging | None
    ranks: int | None
    rank_rule: RankRule
    mistake_steps: int | None
    device: str | None
    dtype: ComputeType
    recompute: bool
    progress: bool


@overload
def replay(
    path: PathName,
    train_config: PathName,
    model: Model,
    output: PathName | None = None,
    *,
    split: Literal["train"] = "train",
    **settings: "Unpack[_ReplaySettings]",
) -> Replay: ...
@overload
def replay(
    path: PathName,
    train_config: PathName | None = None,
    model: Model | None = None,
    output: PathName | None = None,
    *,
    split: Literal["validation", "test"],
    **settings: "Unpack[_ReplaySettings]",
) -> SplitReplay: ...
def replay(
    path: PathName,
    train_config: PathName | None = None,
    model: Model | None = None,
    output: PathName | None = None,
    *,
    split: SplitName = "train",
    steps: int | None = None,
    frozen: bool = False,
    layers: int | None = None,
    averaging: Averaging | None = None,
    ranks: int | None = None,
    rank_rule: RankRule = "stride",
    mistake_steps: int | None = None,
    device: str | None = None,
    dtype: ComputeType = "float32",
    recompute: bool = False,
    progress: bool = False,
) -> Replay | SplitReplay:
    """Train `model` as the job in `train_config` would on the set at `path`, and keep its figures.

    `model` is a Hugging Face folder or name, or a module that you built, which is changed in
    place. Such a module takes `input_ids`, and returns its logits, or something that starts with
    them. If none of its weights requires a gradient, a `frozen` replay runs only forwards.
    Each line goes to `output` as soon as it is known. `result.heading.limits` names all
    that was assumed or not followed.

    With `split="validation"` or `"test"`, nothing is trained. The result has the model's `loss` on
    that split, and that of each of its `sources`. Only another writer's set then needs the YAML.
    """
    refuse_addresses(path, train_config, model, output)
    _check_arguments(steps, layers, mistake_steps, dtype)
    if output is not None:
        check_replaceable(output, b'"mindshard_replay"', "replay")
    if model is None:
        raise MindshardError("Name a model: its Hugging Face folder, or a module that you built.")
    if split != "train":
        _refuse_for_a_split(split, steps, averaging, mistake_steps)
        rows = SplitRows(path, split, train_config)
        faults = (
            faults_of(rows.shards.paths[0], rows.job.path, is_held_out=True) if rows.job else ()
        )
        heading = SplitHeading(
            split=split,
            mindshard_version=VERSION,
            set=os.fspath(path),
            model=_name_of(model),
            layers=layers,
            dtype=dtype,
            limits=[Limit(notice.code, str(notice)) for notice in faults],
        )
        return _replay_split(rows, heading, model, output, device, progress)
    if train_config is None:
        raise MindshardError(
            "A job's steps come from its YAML. Pass --train-config, or --split validation."
        )
    job = read_job(path, train_config, ranks=ranks, rank_rule=rank_rule, averaging=averaging)
    if frozen:
        job = replace(job, update=replace(job.update, schedule=_STANDING_STILL, limits=()))
    savings = "--recompute, --frozen or --layers"
    with this_process(device) as process, _explaining_lack_of_memory(savings):
        shown = Progress(progress and process.rank == 0)
        network = _network(model, layers, recompute)
        if not frozen and not any(weight.requires_grad for weight in network.parameters()):
            raise MindshardError("No weight of the model requires a gradient. Pass frozen=True.")
        of_model = model_limits(job.job, models.config_of(network))
        limits = [*faults_of(path, train_config), *job.limits, *of_model.notices]
        limits += [] if frozen else precision_limits(job.job, dtype)
        for notice in limits:
            shown.say(f"Warning: {printable(str(notice))}")
        training = Training(network, process, dtype, of_model.has_same_gradient)
        count, batching = min(steps or job.total_steps, job.total_steps), job.rows.batching
        if not training.can_update(job):
            count = next((n for n in range(1, count) if job.learning_rate(n) != 0), count)
        result = Replay(
            ReplayHeading(
                mindshard_version=VERSION,
                set=os.fspath(path),
                train_config=os.fspath(train_config),
                model=_name_of(model),
                trainer=job.job.trainer,
                averaging=batching.averaging,
                ranks=batching.ranks,
                micro_batches=batching.micro_batches,
                batch_size=batching.batch_size,
                steps_per_epoch=batching.steps_per_epoch,
                total_steps=job.total_steps,
                planned_steps=count,
                frozen=frozen,
                layers=layers,
                dtype=dtype,
                loss_name="lm_loss" if of_model.has_extra_loss else "loss",
                limits=[Limit(notice.code, str(notice)) for notice in limits],
            )
        )
        list(training.checked_batches(job, 1))  # before an earlier replay is replaced
        with _opened(output if process.rank == 0 else None) as file:
            write_line(file, result.heading)
            for run in mistaken_runs(training, job, count, mistake_steps, shown):
                write_line(file, run)
                result.mistakes.append(run)
            for step in training.steps(job, count):
                write_line(file, step)
                result.steps.append(step)
                shown.say(_progress_line(step, count))
    return result


def _replay_split(
    rows: SplitRows,
    heading: SplitHeading,
    model: Model,
    output: PathName | None,
    device: str | None,
    progress: bool,
) -> SplitReplay:
    with this_process(device) as process, _explaining_lack_of_memory("--layers"):
        shown, network = Progress(progress and process.rank == 0), _loaded(model, heading.layers)
        sums = summed_losses(rows, network, process, heading.dtype, shown)
        result = losses_of(rows, heading, sums)
        with _opened(output if process.rank == 0 else None) as file:
            for line in (heading, result.whole, *result.sources):
                write_line(file, line)
    return result


def _refuse_for_a_split(
    split: str, steps: int | None, averaging: Averaging | None, mistake_steps: int | None
) -> None:
    """What asks for other figures. The options that only describe the job change none."""
    if split not in SPLITS:
        raise MindshardError(f"split is one of {', '.join(SPLITS)}, not {split!r}.")
    asked = {
        "--steps": steps,
        "--averaging": averaging not in (None, "token"),
        "--mistake-steps": mistake_steps,
    }
    for flag in filter(asked.get, asked):
        raise MindshardError(
            f"--split {split} counts every trained token once, in no steps. Leave out {flag}."
        )


def _name_of(model: Model) -> str:
    return type(model).__name__ if isinstance(model, torch.nn.Module) else str(model)


def _check_arguments(
    steps: int | None, layers: int | None, mistake_steps: int | None, dtype: str
) -> None:
    counts = [("steps", steps, 1), ("layers", layers, 1), ("mistake_steps", mistake_steps, 0)]
    for name, count, least in counts:
        if count is not None and count < least:
            raise MindshardError(f"{name} must be at least {least}, not {count}.")
    if dtype not in get_args(ComputeType):
        raise MindshardError(f"dtype is one of {', '.join(get_args(ComputeType))}, not {dtype!r}.")


@contextmanager
def _explaining_lack_of_memory(advice: str) -> Iterator[None]:
    try:
        yield
    except torch.cuda.OutOfMemoryError as error:
        raise MindshardError(
            f"The GPU's memory is full. Try {advice}, or shard the model over several GPUs with "
            "torchrun."
        ) from error


def _loaded(model: Model, layers: int | None) -> torch.nn.Module:
    if not isinstance(model, torch.nn.Module):
        model = models.load_model(os.fspath(model), layers)
    elif layers:
        models.keep_layers(model, layers)
    return model.float()


def _network(model: Model, layers: int | None, recompute: bool) -> torch.nn.Module:
    network = _loaded(model, layers)
    if recompute:
        models.recompute_activations(network)
    models.train_without_dropout(network)
    return network


def _opened(output: PathName | None) -> TextIO:
    path = Path(output or os.devnull).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("w", encoding="utf-8")


def _progress_line(step: ReplayStep, count: int) -> str:
    figures = {"loss": step.loss, "grad_norm": step.grad_norm, "lr": step.lr}
    known = ", ".join(f"{name} {value:.6g}" for name, value in figures.items() if value is not None)
    return f"Step {step.step:,} of {count:,}: {known}"
