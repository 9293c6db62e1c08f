"""How a job turns a step's gradient into new weights."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from converters.core.errors import MindshardError
from converters.core.files.typed_yaml import checked
from converters.core.notices import Notice, warning
from converters.trainers.config import read_sections
from converters.trainers.job import TrainingJob
from converters.trainers.step.schedule import NotNegative, Schedule

_NOT_FOLLOWED = warning(
    "update_not_followed",
    "Not followed: {what}. So the figures end at the first step that changes the weights, and "
    "are exact up to there.",
    "With --frozen, and a learning rate of 0 in the job, every step is exact.",
    manual="Pass `--frozen`, and set the job's learning rate to 0.",
)
_OVERFLOW = warning(
    "no_overflow_assumed",
    "Assumed: no step overflows. In float16, the job skips an update whenever it lowers its loss "
    "scale, and from then on its schedule is a step behind.",
    "If its log has `overflow cond: True`, start it with a lower loss_scale_value.",
    manual="If one does, lower `loss_scale_value`.",
)

# Adam's moments start at 0. "both" divides each by what it still lacks, as PyTorch does.
# "step size" does the same, but leaves epsilon out of that division.
BiasCorrection = Literal["both", "step size", "none"]
_FLOATS = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}


@dataclass(frozen=True)
class Adam:
    bias_correction: BiasCorrection
    betas: tuple[float, float]
    eps: float
    weight_decay: float
    decays_vectors: bool = False  # biases and the weights of norms


class WeightTypes(NamedTuple):
    """Those in which the job keeps its weights from step to step."""

    embedding: str = "float32"
    norms: str = "float32"
    others: str = "float32"


@dataclass(frozen=True)
class Update:
    """`adam` and `schedule` are None where they cannot be followed."""

    adam: Adam | None
    schedule: Schedule | None
    max_norm: float | None
    weight_types: WeightTypes
    limits: tuple[Notice, ...] = ()


_Beta = Annotated[float, msgspec.Meta(ge=0, lt=1)]


class _Optimizer(msgspec.Struct):
    type: str = "AdamW"
    betas: tuple[_Beta, _Beta] | None = None
    beta1: _Beta = 0.9
    beta2: _Beta = 0.999
    eps: Annotated[float, msgspec.Meta(gt=0)] | None = None
    weight_decay: NotNegative | None = None


class _AdamVariant(NamedTuple):
    bias_correction: BiasCorrection
    eps: float
    keys: tuple[str, ...]  # beside those that all have


_SHARED_KEYS = ("type", "learning_rate", "eps", "weight_decay", "auto_register")
# A fused AdamW counts its steps from -1, so it also takes each rate from the step before.
_FUSED = ("use_fused", "enable_fused_opt")
_BETAS = ("beta1", "beta2")
_OPTIMIZERS = {
    "AdamW": _AdamVariant("both", 1e-8, ("betas", "swap")),
    "AdamWeightDecay": _AdamVariant("none", 1e-6, _BETAS),
    "FP32StateAdamWeightDecay": _AdamVariant("none", 1e-6, _BETAS),
    "FusedAdamWeightDecay": _AdamVariant("none", 1e-6, (*_BETAS, "offload")),
    "AdamWeightDecayX": _AdamVariant("step size", 1e-8, _BETAS),
}


class _Wrapper(msgspec.Struct, frozen=True):
    type: str = "MFTrainOneStepCell"
    use_clip_grad: bool | None = None
    max_grad_norm: NotNegative = 1.0
    scale_sense: Any = 1.0


_USUAL_WRAPPER = _Wrapper(use_clip_grad=True, scale_sense="DynamicLossScaleUpdateCell")


class _Training(msgspec.Struct):
    max_norm: NotNegative = 1.0


class _File(msgspec.Struct):
    use_parallel: bool = False
    optimizer: dict[str, Any] = {}
    lr_schedule: Schedule | None = None
    runner_wrapper: _Wrapper = _USUAL_WRAPPER
    lr_scheduler: dict[str, Any] = {}  # this and the next are the PyNative trainer's
    training: _Training = msgspec.field(default_factory=_Training)
    lr_scale: bool = False
    grouped_lr_schedule: Any = None
    layer_scale: bool = False
    use_skip_data_by_global_norm: bool = False


def read_update(job: TrainingJob, total_steps: int) -> Update:
    path, file, is_graph = job.path, read_sections(job, _File), job.trainer == "graph"
    unknown = [key for key in ("layer_scale", "use_skip_data_by_global_norm") if getattr(file, key)]
    if not file.runner_wrapper.type.startswith(("MFTrainOneStep", "MFPipelineWithLossScale")):
        unknown.append(f"the wrapper {file.runner_wrapper.type}")
    types = _types(job) if is_graph else WeightTypes()  # PyNative keeps a copy in float32
    if file.optimizer.get("type") == "AdamWeightDecay" and types != WeightTypes():
        unknown.append("AdamWeightDecay on 16-bit weights, whose moments have 16 bits too")
    adam = _adam(path, file.optimizer, is_graph, unknown)
    adam = None if unknown else adam
    schedule = _schedule(path, file, is_graph, total_steps, unknown)
    limits = [_NOT_FOLLOWED.filled(what=", ".join(unknown))] if unknown else []
    if not is_graph:
        return Update(adam, schedule, file.training.max_norm, types, tuple(limits))
    wrapper = file.runner_wrapper
    has_float16 = "float16" in (job.model.compute_dtype, *types)
    if has_float16 and "Dynamic" in str(wrapper.scale_sense):
        limits.append(_OVERFLOW)
    clips = _accumulates(file, job) if wrapper.use_clip_grad is None else wrapper.use_clip_grad
    return Update(adam, schedule, wrapper.max_grad_norm if clips else None, types, tuple(limits))


def _accumulates(file: _File, job: TrainingJob) -> bool:
    """Whether another wrapper takes over, which clips unless it is told not to."""
    parts = job.ranks.accumulation_steps, job.ranks.pipeline_stages
    return file.use_parallel and job.ranks.are_split_by_strategy and max(parts) > 1


def _adam(path: Path, keys: dict[str, Any], is_graph: bool, unknown: list[str]) -> Adam | None:
    given = checked(keys, _Optimizer, f"{path}: optimizer", strict=False)
    kind = _OPTIMIZERS.get(given.type) if is_graph or given.type == "AdamW" else None
    if kind is None or (is_graph and not keys):
        unknown.append(f"the optimizer {given.type}" if keys else "a YAML with no optimizer")
        return None
    known = (*_SHARED_KEYS, *kind.keys)
    unknown += [f"{given.type}'s key {key}" for key in keys if key not in known and keys[key]]
    usual_betas, usual_decay = (
        ((given.beta1, given.beta2), 0.0) if is_graph else ((0.9, 0.95), 0.01)
    )
    return Adam(
        kind.bias_correction,
        given.betas or usual_betas,
        kind.eps if given.eps is None else given.eps,
        usual_decay if given.weight_decay is None else given.weight_decay,
        decays_vectors=given.type == "AdamWeightDecayX",  # it overwrites its groups' decay
    )


def _schedule(
    path: Path, file: _File, is_graph: bool, total_steps: int, unknown: list[str]
) -> Schedule | None:
    schedule = file.lr_schedule
    if not is_graph and "type" in file.lr_scheduler:
        keys = {"learning_rate": 1e-5} | file.lr_scheduler | {"total_steps": total_steps}
        schedule = checked(keys, Schedule, f"{path}: lr_scheduler", strict=False)
    if schedule is None or not schedule.is_known:
        unknown.append(f"this schedule, {schedule.type}" if schedule else "a YAML with no schedule")
    elif file.lr_scale or file.grouped_lr_schedule:
        unknown.append("lr_scale" if file.lr_scale else "grouped_lr_schedule")
    elif any(file.optimizer.get(key) for key in _FUSED):
        unknown.append("the rates of a fused optimizer")
    elif schedule.total_steps == -1:
        return msgspec.structs.replace(schedule, total_steps=total_steps)
    else:
        return schedule
    return None


def type_name(name: str) -> str:
    return _FLOATS.get(name, name)


def _types(job: TrainingJob) -> WeightTypes:
    model = job.model
    usual = model.param_init_type
    names = [model.embedding_init_type or usual, model.layernorm_compute_type, usual]
    if job.family != "legacy":
        names = [model.params_dtype] * 3
    types = WeightTypes(*map(type_name, names))
    for name in set(types) - set(_FLOATS.values()):
        raise MindshardError(f"{job.path}: {name!r} is no type of weights. Write float32, for one.")
    return types
