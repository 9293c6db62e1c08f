"""The order in which a training job reads its rows, as MindFormers 2.1 takes it from the YAML."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from converters.core.errors import MindshardError
from converters.mindrecord.discovery import looks_like_shard
from converters.trainers.findings import some_of
from converters.trainers.job import TrainingJob
from converters.trainers.rules import DATASET_CLASSES

TrainerName = Literal["graph", "pynative"]


@dataclass(frozen=True)
class JobOrder:
    trainer: TrainerName
    shuffle: bool
    seed: int
    world_size: int | None  # None where the launcher decides: the YAML names no number of cards
    is_full_batch: bool  # one unsharded dataset, which every card reads
    batch_size: int  # of a micro-batch, as one rank reads it
    micro_batches: int  # that the dataset hands out as one batch
    drop_last: bool

    @property
    def step_size(self) -> int:
        return self.batch_size * self.micro_batches


class _CannotFollow(Exception):
    """Holds the reason and the remedy."""


def job_order(job: TrainingJob, shard_names: list[str] | None = None) -> JobOrder:
    """With `shard_names`, also makes sure that the job reads those files in that order."""
    dataset, content = job.dataset_settings, job.content
    try:
        _check_loader(job)
        _check_dataset(job, dataset)
        _check_sizes(job, content)
        if shard_names is not None:
            _check_files(job, shard_names)
        seeded = content if job.trainer == "graph" else content.get("training") or {}
        if seeded.get("seed", job.seed) != job.seed:
            raise _CannotFollow("Its seed is empty. Give it a number.")
        return _order(job, content, drop_last=dataset.get("drop_remainder", True))
    except _CannotFollow as reason:
        raise MindshardError(f"{job.path}: this job's order cannot be followed. {reason}") from None


def _order(job: TrainingJob, content: dict[str, Any], drop_last: bool) -> JobOrder:
    world_size, is_full_batch, batch_size, micro_batches = None, False, job.batch_size, 1
    ranks = job.ranks
    if job.trainer == "pynative":
        pass  # it fetches each micro-batch by itself, also across the end of an epoch
    elif content.get("use_parallel") in (None, "None", False):
        world_size = 1
    elif ranks.are_split_by_strategy:
        _check_strategy(job, content)
        micro_batches, is_full_batch = ranks.micro_batches, ranks.strategy is None
        world_size = 1 if is_full_batch else ranks.data_parallel
        batch_size *= ranks.data_parallel if is_full_batch else 1
    return JobOrder(
        trainer=job.trainer,
        shuffle=job.shuffles,
        seed=job.seed,
        world_size=world_size,
        is_full_batch=is_full_batch,
        batch_size=batch_size,
        micro_batches=micro_batches,
        drop_last=drop_last,
    )


def _check_sizes(job: TrainingJob, content: dict[str, Any]) -> None:
    sizes = {"batch size": job.batch_size}
    if job.trainer == "graph" and content.get("use_parallel") is True:
        sizes |= {"number of micro-batches": job.ranks.micro_batches}
        sizes |= {"data_parallel": job.ranks.data_parallel}
    for name, size in sizes.items():
        if size < 1:
            raise _CannotFollow(f"Its {name} is {size}. Make that at least 1.")


def _check_strategy(job: TrainingJob, content: dict[str, Any]) -> None:
    ranks, says_full_batch = job.ranks, (content.get("parallel") or {}).get("full_batch")
    if not ranks.names_size and "data_parallel" in (content.get("parallel_config") or {}):
        raise _CannotFollow("Give parallel_config.data_parallel as a number.")
    if ranks.strategy is None:
        if not ranks.full_batch:
            raise _CannotFollow("full_batch: False needs a dataset_strategy.")
    elif says_full_batch:
        raise _CannotFollow(
            "With both full_batch: True and a dataset_strategy, it depends on the version of "
            "MindFormers. Set full_batch: False."
        )
    elif {tuple(entry[:1]) for entry in ranks.strategy} != {(ranks.data_parallel,)}:
        raise _CannotFollow(
            f"Start each entry of dataset_strategy with data_parallel, {ranks.data_parallel}."
        )


def _check_loader(job: TrainingJob) -> None:
    settings = job.loader_settings
    if job.loader.type != "MindDataset" or job.dataset_class not in DATASET_CLASSES:
        raise _CannotFollow(
            "It does not read token rows with MindDataset. Use the train.yaml that "
            "`mindshard convert --train-config` writes."
        )
    if unknown := [key for key in settings if key not in job.kind.loader_keys]:
        raise _CannotFollow(f"Remove {', '.join(unknown)} from its loader.")
    if settings.get("num_samples"):
        raise _CannotFollow(
            "num_samples makes it read only some rows. Remove that, and convert with --limit."
        )
    if not isinstance(settings.get("shuffle", False), bool):
        raise _CannotFollow("Set its loader's shuffle to True or False.")


def _check_dataset(job: TrainingJob, dataset: dict[str, Any]) -> None:
    if job.dataset.balance_enabled:
        raise _CannotFollow("balance_enabled moves rows between ranks. Set it to False.")
    if job.dataset.eod_reset:
        raise _CannotFollow("eod_reset cuts each batch once more. Set it to False.")
    repeats_forever = job.dataset_class == "KeyWordGenDataset" and dataset.get("repeat") is None
    if dataset.get("repeat") not in (None, 1) or repeats_forever:
        raise _CannotFollow("repeat joins several epochs into one. Set it to 1, and raise epochs.")
    if not isinstance(dataset.get("drop_remainder", True), bool):
        raise _CannotFollow("Set drop_remainder to True or False.")


def _check_files(job: TrainingJob, shard_names: list[str]) -> None:
    """Only names are compared, since the set may lie elsewhere on the job's host."""
    read = _files_read(job, shard_names)
    if read != shard_names:
        raise _CannotFollow(
            f"It reads [{some_of(read)}], but this set is [{some_of(shard_names)}]. "
            "Use the YAML that `convert --train-config` or `doctor --fix` wrote for this set. "
            "Or list its shards under dataset_files, in that order."
        )


def _files_read(job: TrainingJob, shard_names: list[str]) -> list[str]:
    named = job.loader.dataset_dir or job.loader.dataset_files
    if job.trainer == "pynative":
        files = [named] if isinstance(named, str) else named
        if all(file.endswith(".mindrecord") for file in files):
            return [Path(file).name for file in files]
        if len(files) == len(shard_names) == 1:
            return _in_folder(Path(files[0]), shard_names)
        raise _CannotFollow(
            "The PyNative trainer reads a folder in the order of the file system. "
            "List each shard under dataset_files."
        )
    if isinstance(named, list):
        return [Path(file).name for file in named]
    if job.loader.dataset_dir and not looks_like_shard(Path(named).name):
        return _in_folder(Path(named), shard_names)
    return shard_names if Path(named).name in shard_names else [named]  # one stands for its set


def _in_folder(folder: Path, shard_names: list[str]) -> list[str]:
    if not folder.is_dir():  # a folder of the other host
        return sorted(shard_names)
    paths = sorted(str(path) for path in folder.rglob("*") if looks_like_shard(path.name))
    return [Path(path).name for path in paths]
