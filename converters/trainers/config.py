"""A MindFormers YAML, for either trainer, reduced to what decides how it takes the rows."""

import os
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from converters.core.errors import MindshardError
from converters.core.files import PathName
from converters.core.files.typed_yaml import checked, parse_yaml
from converters.encoding.vocabularies.model_files import ModelFiles
from converters.trainers.job import DatasetConfig, ModelConfig, Parallelism, TrainingJob
from converters.trainers.models import Family, find_class, guess, unread_options

T = TypeVar("T")
_MOST_BASES = 16
_SPLIT_BY_STRATEGY = (1, 2, "semi_auto_parallel", "auto_parallel")


class _Task(msgspec.Struct):
    type: str = ""
    dataset_config: DatasetConfig | None = None


class _Runner(msgspec.Struct):
    batch_size: int = 1
    gradient_accumulation_steps: int = 1


class _Parallel(msgspec.Struct):
    parallel_mode: int | str = 1
    full_batch: bool = True
    dataset_strategy: str | list[list[int]] = "full_batch"


class _Sizes(msgspec.Struct):
    data_parallel: int | str | None = None
    pipeline_stage: int = 1
    micro_batch_num: int = 1
    seq_split_num: int = 1


class _PynativeSizes(msgspec.Struct):
    context_parallel: int = 1


class _Training(msgspec.Struct):
    seed: int = 42
    local_batch_size: int = 1


class _File(msgspec.Struct):
    """The defaults are those of MindFormers 2.1, except where a comment says otherwise."""

    seed: int = 1
    run_mode: str = ""
    use_legacy: bool = True
    use_parallel: bool = True  # a part of a YAML may lack it, and the command line often sets it
    pretrained_model_dir: str = ""
    micro_batch_interleave_num: int = 1
    trainer: dict[str, Any] = {}
    model: dict[str, Any] = {}
    train_dataset: DatasetConfig | None = None
    eval_dataset: DatasetConfig | None = None
    train_dataset_task: _Task = msgspec.field(default_factory=_Task)
    eval_dataset_task: _Task = msgspec.field(default_factory=_Task)
    runner_config: _Runner = msgspec.field(default_factory=_Runner)
    parallel: _Parallel = msgspec.field(default_factory=_Parallel)
    parallel_config: _Sizes = msgspec.field(default_factory=_Sizes)
    parallelism: _PynativeSizes = msgspec.field(default_factory=_PynativeSizes)
    training: _Training = msgspec.field(default_factory=_Training)


def read_training_job(path: PathName, split: str = "train") -> TrainingJob:
    path = Path(path).expanduser()
    return training_job(content_with_bases(path), path, split)


def training_job(content: dict[str, Any], path: Path, split: str = "train") -> TrainingJob:
    """Another split than train is held against `eval_dataset`, where there is one."""
    file = checked(_without_nulls(content), _File, str(path))
    evaluation = file.eval_dataset if split != "train" else None
    task = file.eval_dataset_task if evaluation else file.train_dataset_task
    dataset = evaluation or file.train_dataset or task.dataset_config
    loader = (dataset.data_loader or dataset.dataloader) if dataset else None
    if dataset is None or loader is None:
        raise MindshardError(
            f"{path}: has no train_dataset with a data_loader. Pass the YAML of a MindFormers "
            "training job, such as the mindformers.yaml that convert saves."
        )
    keys = ("eval_dataset",) if evaluation else ("train_dataset",)
    dataset_keys = keys if keys[0] in content else ("train_dataset_task", "dataset_config")
    is_graph = dataset.data_loader is not None
    family: Family = "pynative" if not is_graph else "legacy" if file.use_legacy else "mcore"
    own = checked(file.model.get("model_config", file.model), dict[str, Any], f"{path}: model")
    model_settings = _pretrained_settings(file) | own
    name, module = _model_class(file, family, model_settings)
    known = find_class(family, name, module, own)
    is_glm = not name and task.type == "KeyWordGenDataset"
    like, forward = guess(family, "glm" if is_glm else name)
    forward = known.forward if known else forward
    defaults = {"pad_token_id": known.default_pad} if known else {}
    named = {"type": f"{module}.{name}" if module and not known else name}
    model = checked(defaults | model_settings | named, ModelConfig, f"{path}: model")
    dataset_settings = content
    for key in dataset_keys:
        dataset_settings = dataset_settings[key]
    loader_settings = dataset_settings["data_loader" if is_graph else "dataloader"]
    return TrainingJob(
        path=path,
        content=content,
        family=family,
        forward=forward,
        taken_for=like if name and not known else "",
        unread_options=unread_options(forward, own),
        ends_with_1_5=bool(known and known.read_in.endswith(("1.3", "1.5"))),
        is_whole=bool(file.trainer),
        pretrained_model_dir=file.pretrained_model_dir,
        fine_tunes=file.run_mode == "finetune",
        dataset_class=task.type,
        dataset=dataset,
        dataset_keys=dataset_keys,
        dataset_settings=dataset_settings,
        loader=loader,
        loader_settings={str(key): value for key, value in loader_settings.items()},
        model=model,
        model_settings=model_settings,
        model_keys=("model", "model_config") if is_graph else ("model",),
        evaluates=evaluation is not None,
        seed=file.seed if is_graph else file.training.seed,
        batch_size=file.runner_config.batch_size if is_graph else file.training.local_batch_size,
        ranks=_ranks(file),
        context_parallel=1 if is_graph else file.parallelism.context_parallel,
    )


def read_sections(job: TrainingJob, kind: type[T]) -> T:
    """Those keys of a training YAML that `kind` has."""
    return checked(_without_nulls(job.content), kind, str(job.path), strict=False)


def _ranks(file: _File) -> Parallelism:
    parallel, sizes = file.parallel, file.parallel_config
    is_split = file.use_parallel and parallel.parallel_mode in _SPLIT_BY_STRATEGY
    steps = file.runner_config.gradient_accumulation_steps
    micro_batches = sizes.micro_batch_num if sizes.pipeline_stage > 1 else steps
    strategy = parallel.dataset_strategy if isinstance(parallel.dataset_strategy, list) else None
    return Parallelism(
        are_split_by_strategy=is_split,
        data_parallel=sizes.data_parallel if isinstance(sizes.data_parallel, int) else 1,
        names_size=isinstance(sizes.data_parallel, int),
        full_batch=parallel.full_batch,
        strategy=strategy,
        micro_batches=micro_batches * file.micro_batch_interleave_num if is_split else 1,
        accumulation_steps=steps,
        pipeline_stages=sizes.pipeline_stage,
        sequence_parts=sizes.seq_split_num,
    )


def _pretrained_settings(file: _File) -> dict[str, Any]:
    path = Path(file.pretrained_model_dir, "config.json")
    if not (file.pretrained_model_dir and os.path.isfile(path)):
        return {}
    return _without_nulls(ModelFiles(file.pretrained_model_dir, {path.name: path}).json(path.name))


def _model_class(file: _File, family: Family, settings: dict[str, Any]) -> tuple[str, str]:
    """Its name, and the module that `auto_register` loads it from. Either may be empty."""
    arch = file.model.get("arch")
    section = arch if isinstance(arch, dict) and "type" in arch else settings
    name = section.get("type", "")
    if family != "legacy":
        is_left_over = find_class("legacy", str(name), "", settings)  # mcore does not go by `type`
        name = "" if is_left_over else name
        name = settings.get("architectures") or settings.get("model_type") or name
    is_registered = section is arch or family != "legacy"  # or else only its config class is
    registered = section.get("auto_register", "") if is_registered else ""
    first = name[0] if isinstance(name, list) and name else name
    return str(first), str(registered).rpartition(".")[0]


def content_with_bases(path: Path, depth: int = 0) -> dict[str, Any]:
    content = parse_yaml(path)
    if not isinstance(content, dict):
        raise MindshardError(f"{path}: holds no YAML mapping. Is this the job's configuration?")
    if depth > _MOST_BASES:
        raise MindshardError(f"{path}: its base_config leads back to itself.")
    bases = content.pop("base_config", None) or []
    inherited: dict[str, Any] = {}
    for base in map(str, bases if isinstance(bases, list) else [bases]):
        inherited |= content_with_bases(path.parent / base, depth + 1)  # whole sections
    _inherit(content, inherited)
    return content


def _inherit(own: dict[str, Any], base: dict[str, Any]) -> None:
    for key, value in base.items():
        if isinstance(value, dict) and isinstance(own.get(key), dict):
            _inherit(own[key], value)
        own.setdefault(key, value)


def _without_nulls(content: dict[Any, Any]) -> dict[str, Any]:
    """Shipped YAMLs also write `None`, which YAML takes for text."""
    return {
        str(key): _without_nulls(value) if isinstance(value, dict) else value
        for key, value in content.items()
        if value not in (None, "None")
    }
