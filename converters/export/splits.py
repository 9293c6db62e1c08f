"""The splits that a path names. Exports have no hashes, so damage must show before they start."""

import os
from pathlib import Path

from converters.core.errors import MindshardError
from converters.core.files import PathName
from converters.core.manifest import sample_table_name
from converters.readers.shards import Shards, open_shards
from converters.sets.locate import sets_in, split_folders
from converters.sets.manifests import Output
from converters.sets.recorded import check_hash, trusted_output


def open_checked(path: PathName, split: str | None = None) -> list[Shards]:
    """All splits of a set, unless `split` or the path itself names one."""
    first = open_shards(path, split or "train")
    place, output = Path(os.path.abspath(os.path.expanduser(path))), first.output
    if split or first.split != "train":
        names = []
    elif output:
        names = [] if place.is_relative_to(output.folder / "train") else [*output.manifest.splits]
    else:
        folders = split_folders(place) if place.is_dir() else {}
        names = [name for name, folder in folders.items() if sets_in(folder)]
    whole = output.path if output else path
    sets = [first, *(open_shards(whole, name) for name in names if name != first.split)]
    if output:
        for shards in sets:
            _refuse_damage(output, shards.split)
    return sets


def _refuse_damage(output: Output, split: str) -> None:
    manifest = trusted_output(output.path).manifest
    for name in (*manifest.splits[split].shards, output.sidecar(sample_table_name(split)).name):
        if name not in manifest.files:
            raise MindshardError(f"{output.path}: is damaged: it does not list {name}.")
        check_hash(output.folder / name, manifest.files[name])
