"""The files of a set that is to be rewritten, found even if they were renamed."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from converters.core import manifest as m
from converters.core.errors import MindshardError
from converters.mindrecord.header import ShardError, ShardHeader, read_header
from converters.mindrecord.reader import checked_header, listed_members
from converters.sets.locate import find_manifest, no_shards, sets_in, split_folders
from converters.sets.manifests import Output
from converters.sets.recorded import FileFault, check_hash, trusted_output


@dataclass(frozen=True)
class WholeSet:
    splits: dict[str, list[Path]]
    output: Output | None = None
    sidecars: dict[str, Path] = field(default_factory=dict)  # with no prefix


def find_whole_set(path: Path) -> WholeSet:
    manifest = find_manifest(path)
    if manifest:
        whole = _ours(trusted_output(manifest))
        ours = {manifest, *(shard for paths in whole.splits.values() for shard in paths)}
        if not path.is_file() or Path(os.path.abspath(path)) in ours:
            return whole
    if path.is_file():
        return WholeSet({"train": _members(path)})
    found = {split: sets_in(folder, _members) for split, folder in split_folders(path).items()}
    if not any(found.values()):
        raise no_shards(path)
    return WholeSet({split: paths for split, paths in found.items() if paths})


def _ours(output: Output) -> WholeSet:
    """Every file is checked: a new manifest must not vouch for old damage."""
    files, splits = output.manifest.files, output.manifest.splits
    shards = {name for split in splits.values() for name in split.shards}
    # The prefix that a flat set was written with, whatever its files are called now.
    prefix = min((name for name in files if name.endswith(m.REJECTS)), key=len, default="")
    prefix = prefix.removesuffix(m.REJECTS)
    sidecars = {
        name.removeprefix(prefix): (output.sidecar(name.removeprefix(prefix)), recorded)
        for name, recorded in files.items()
        if name.removesuffix(".db") not in shards
    }
    for path, recorded in sidecars.values():
        check_hash(path, recorded)
    paths = {
        split: [_with_hash(output.folder / name, files[name]) for name in entry.shards]
        for split, entry in splits.items()
    }
    return WholeSet(paths, output, {name: path for name, (path, _) in sidecars.items()})


def _with_hash(path: Path, recorded: m.FileHash) -> Path:
    """`path`, or the file beside it that it has been renamed to."""
    try:
        check_hash(path, recorded)
    except FileFault:
        for other in sorted(path.parent.glob("*")):
            with suppress(FileFault):
                check_hash(other, recorded)
                return other
        raise
    return path


def _members(path: Path) -> list[Path]:
    header = checked_header(path, any_name=True)
    listed = listed_members(path, header)
    if len(listed) == 1:
        return [path]
    if header.own_name == path.name and all(map(_has_own_name, listed)):
        return listed
    claims = _claims(path.parent, header)
    claims[header.shard_id] = [path]
    for member, paths in zip(listed, claims, strict=True):
        if not paths:
            checked_header(member)  # says what is wrong with it
            raise ShardError(member, f"belongs to another set than {path.name} lists it in.")
        if len(paths) > 1:
            raise MindshardError(
                f"{paths[0]} and {paths[1]} were both written as {member.name!r}. "
                "Move the set that you mean to a folder of its own."
            )
    return [only for (only,) in claims]


def _has_own_name(path: Path) -> bool:
    try:
        checked_header(path)
    except ShardError:
        return False
    return True


def _claims(folder: Path, member: ShardHeader) -> list[list[Path]]:
    """For each place in the set of `member`, the files whose headers say that it is theirs."""
    claims: list[list[Path]] = [[] for _ in member.shard_addresses]
    for path in sorted(folder.iterdir()):
        with suppress(ShardError, IndexError):
            header = read_header(path)
            if header.shard_addresses == member.shard_addresses:
                claims[header.shard_id].append(path)
    return claims
