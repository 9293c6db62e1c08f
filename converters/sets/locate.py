"""From a PATH to the data files of one split, and their manifest if they have one."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from converters.core.errors import MindshardError
from converters.core.files import PathName
from converters.core.files.addresses import refuse_addresses
from converters.core.manifest import MANIFEST, is_manifest
from converters.core.recipe import SPLITS
from converters.layouts.registry import LAYOUTS
from converters.mindrecord.discovery import looks_like_shard, shards_in
from converters.mindrecord.header import ShardError, read_header
from converters.mindrecord.index import index_path
from converters.mindrecord.reader import members_of
from converters.sets.manifests import Output, read_output


@dataclass(frozen=True)
class Located:
    paths: list[Path]
    output: Output | None
    split: str


def locate(path: PathName, split: str = "train") -> Located:
    """`path` is an output folder, a split's folder, or any one shard of a set."""
    refuse_addresses(path)
    path = Path(path).expanduser()
    manifest = find_manifest(path)
    if manifest is None:
        return Located(_foreign_paths(path, split), None, split)
    output = read_output(manifest)
    check_shard_lists(output)
    splits, whole = output.manifest.splits, Path(os.path.abspath(path))
    for name, entry in splits.items():
        paths = [output.folder / shard for shard in entry.shards]
        if whole in paths or (whole == paths[0].parent != output.folder):
            if split not in ("train", name) and whole.name + f".{MANIFEST}" == manifest.name:
                continue  # the one shard of a flat set bears the name of the whole set
            if split not in ("train", name):
                raise MindshardError(f"{path} belongs to the split {name!r}, not {split!r}.")
            return _described(output, name)
    if path.is_file() and manifest.name not in (whole.name, f"{whole.name}.{MANIFEST}"):
        return Located(_foreign_paths(path, split), None, split)  # a stranger among ours
    if split not in splits:
        raise MindshardError(f"{path} has no split {split!r}. It has: {', '.join(splits)}.")
    return _described(output, split)


def _described(output: Output, split: str) -> Located:
    """The views rely on the columns that the manifest promises."""
    paths = [output.folder / shard for shard in output.manifest.splits[split].shards]
    conventions, stored = output.manifest.conventions, read_header(paths[0]).schema.columns
    present = {kind for name, kind in conventions.columns.items() if name in stored}
    if not present.issuperset(LAYOUTS[conventions.layout].required_columns):
        raise MindshardError(f"{output.path}: does not describe the columns of {paths[0]}.")
    return Located(paths, output, split)


def check_shard_lists(output: Output) -> None:
    files = output.manifest.files
    if not output.manifest.splits:
        raise MindshardError(f"{output.path}: is damaged: it lists no split.")
    for name, split in output.manifest.splits.items():
        if not split.shards or not all(s in files and "\0" not in s for s in split.shards):
            raise MindshardError(
                f"{output.path}: is damaged: the shards of {name!r} are not among its files."
            )


def find_manifest(path: Path) -> Path | None:
    return next(filter(is_manifest, manifest_places(path)), None)


def manifest_places(path: Path) -> list[Path]:
    """Where the manifest for `path` could lie, the likeliest first."""
    path = Path(os.path.abspath(path))
    if path.is_dir():
        candidates = [path / MANIFEST, *([path.parent / MANIFEST] if path.name in SPLITS else [])]
        flat = list(path.glob(f"*.{MANIFEST}"))
        if len(flat) == 1:
            prefix = flat[0].name.removesuffix(f".{MANIFEST}")
            if all(shard.name.startswith(prefix) for shard in shards_in(path)):
                candidates += flat
    else:
        digits = len(path.name) - len(path.name.rstrip("0123456789"))
        stems = [path.name[: len(path.name) - count] for count in range(digits + 1)]
        stems += [stems[-1].removesuffix(f".{split}") for split in SPLITS[1:]]
        stems = stems if path.exists() else stems[:1]
        candidates = [path.with_name(f"{stem}.{MANIFEST}") for stem in stems]
        if path.name.endswith(MANIFEST):
            candidates.append(path)
        if path.parent.name in SPLITS and path.exists():
            candidates.append(path.parent.parent / MANIFEST)
    return candidates


def refuse_unrelated_file(path: Path) -> None:
    """For checks that report a damaged shard as a finding: this was never a shard."""
    is_named_so = looks_like_shard(path.name) or path.name.endswith(MANIFEST)
    if path.is_file() and not is_named_so and not index_path(path).exists():
        try:
            read_header(path)
        except ShardError as error:
            if not path.with_name(f"{path.name}.{MANIFEST}").exists():
                raise MindshardError(f"{error} Name an output folder or a shard.") from error


def _foreign_paths(path: Path, split: str) -> list[Path]:
    if path.is_file():
        if split not in ("train", path.absolute().parent.name):
            raise MindshardError(f"{path} has no manifest, and so no split {split!r}.")
        return members_of(path)
    folders = {path.name: path} | split_folders(path)
    folder = path / split if (path / split).is_dir() else folders.get(split)
    if folder is None:
        raise MindshardError(f"{path} has no split {split!r}.")
    if paths := sets_in(folder):
        return paths
    raise no_shards(folder)


def split_folders(path: Path) -> dict[str, Path]:
    """Without a manifest, a folder is itself the train split, unless it has one of that name."""
    if not path.is_dir():
        numbered = (f"{path}{'0' * digits}" for digits in range(1, 5))
        hint = next((f" Did you mean {name}?" for name in numbered if os.path.isfile(name)), "")
        raise MindshardError(f"{path}: no such file or folder.{hint}")
    return {"train": path} | {split: path / split for split in SPLITS if (path / split).is_dir()}


def sets_in(folder: Path, members: Callable[[Path], list[Path]] = members_of) -> list[Path]:
    """The data files of every set in a folder, each set in its own order."""
    paths: dict[Path, None] = {}
    for shard in shards_in(folder):
        if shard not in paths:
            paths |= dict.fromkeys(members(shard))
    return list(paths)


def no_shards(path: Path) -> MindshardError:
    return MindshardError(f"{path}: holds no MindRecord files.")
