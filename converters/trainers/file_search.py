"""Which files a trainer finds from the paths in its loader."""

import os
from collections.abc import Callable
from pathlib import Path

from converters.mindrecord.discovery import looks_like_shard
from converters.mindrecord.header import ShardError
from converters.mindrecord.reader import members_of
from converters.trainers.job import TrainingJob


def given_files(job: TrainingJob) -> tuple[list[str], str]:
    loader = job.loader
    if job.trainer == "graph" and (loader.dataset_dir or not loader.dataset_files):
        return [loader.dataset_dir] if loader.dataset_dir else [], "dataset_dir"
    files = loader.dataset_files
    return list(filter(None, [files] if isinstance(files, str) else files)), "dataset_files"


def name_test(job: TrainingJob) -> Callable[[str], bool]:
    if job.trainer == "pynative" or job.dataset_class == "KeyWordGenDataset":
        return lambda name: name.endswith(".mindrecord")
    return lambda name: looks_like_shard(name) or name.endswith(".tfrecord")


def found_files(job: TrainingJob, given: list[str], key: str) -> list[Path]:
    """`MindDataset` reads just the files of a list, but the whole set of a single name."""
    accepts = name_test(job)
    if job.trainer == "pynative":
        names = [file for name in given for file in (_below(name) or [name])]
        return [Path(name) for name in names if accepts(name)]
    if key == "dataset_files" and isinstance(job.loader.dataset_files, list):
        return [Path(name) for name in given if os.path.isfile(name)]
    (name,) = given
    if os.path.isdir(name):
        return [Path(file) for file in _below(name) if key == "dataset_dir" and accepts(file)]
    if key == "dataset_dir" and not accepts(name):
        return []
    try:
        return members_of(Path(name))
    except ShardError:
        return [Path(name)]


def _below(folder: str) -> list[str]:
    return sorted(os.path.join(root, name) for root, _, names in os.walk(folder) for name in names)
