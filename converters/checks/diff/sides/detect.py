"""From two paths to their sides."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from converters.checks.diff.sides.arrow import arrow_records, is_parquet, saved_dataset
from converters.checks.diff.sides.base import Side
from converters.checks.diff.sides.columns import KNOWN, Record
from converters.checks.diff.sides.foreign import ForeignSide
from converters.checks.diff.sides.indexed import MegatronSide, find_indexed, mindspeed_records
from converters.checks.diff.sides.own import OwnSide
from converters.core.errors import MindshardError
from converters.core.manifest import Manifest
from converters.core.recipe import SPLITS
from converters.core.wording import counted
from converters.export.splits import open_checked
from converters.mindrecord.discovery import looks_like_shard
from converters.mindrecord.header import ShardError, read_header
from converters.mindrecord.reader import ShardSet, members_of
from converters.sets.locate import find_manifest, locate, sets_in, split_folders

_SPLIT_OF_WORD = {name: name for name in SPLITS} | dict.fromkeys(
    ("valid", "val", "dev", "eval"), "validation"
)
_ACCEPTED = (
    "Name a mindshard set, MindRecord files, a tokenised `datasets` folder or Parquet file, or the "
    "prefix of Megatron's or MindSpeed-LLM's files. For text, run `mindshard convert` first."
)


def open_sides(first: Path, second: Path) -> tuple[Side, Side]:
    a, b = _own(first), _own(second)
    manifest = next((side.output.manifest for side in (a, b) if side), None)
    for side, other in ((a, b), (b, a)):
        if side:
            side.compares_images = other is not None
    return a or _foreign(first, manifest), b or _foreign(second, manifest)


def _own(path: Path) -> OwnSide | None:
    if not find_manifest(path) or path.suffix in (".parquet", ".bin", ".idx"):
        return None
    output = locate(path).output
    return OwnSide(output, [shards.split for shards in open_checked(path)]) if output else None


def _foreign(path: Path, other: Manifest | None) -> Side:
    if saved := path.is_dir() and saved_dataset(path):
        renamed = {_SPLIT_OF_WORD.get(name, name): files for name, files in saved.items()}
        splits = renamed if len(renamed) == len(saved) else saved
        return _arrow_side(path, "a `datasets` folder", splits, other)
    parquet, shards = _files_in(path)
    indexed = find_indexed(path)
    if sum(map(bool, (parquet, shards, indexed))) > 1:
        raise MindshardError(f"{path}: holds files of several formats. Name one of the files.")
    if parquet:
        return _arrow_side(
            path, counted(len(parquet), "Parquet file"), _by_split(path, parquet), other
        )
    if shards:
        records = {name: partial(_rows, own) for name, own in _by_split(path, shards).items()}
        return ForeignSide(str(path), counted(len(shards), "MindRecord file"), records, other)
    if indexed is None:
        if not path.exists():
            split_folders(path)  # says so, and suggests a numbered shard
        raise MindshardError(f"{path}: is not tokenised data. {_ACCEPTED}")
    has_keys, stems = indexed
    if not has_keys:
        return MegatronSide(stems)
    read = partial(mindspeed_records, stems)
    side = ForeignSide(str(path), "MindSpeed-LLM's files", {"": read}, other)
    side.can_have_splits = False
    return side


def _files_in(path: Path) -> tuple[list[Path], list[Path]]:
    """The Parquet files and the MindRecord files at a path."""
    if path.is_file():
        return (
            ([path], []) if is_parquet(path) else ([], members_of(path) if _is_shard(path) else [])
        )
    if not path.is_dir():
        return [], []
    inner = (path / name for name in (*_SPLIT_OF_WORD, "data"))
    folders = [path, *filter(Path.is_dir, inner)]
    parquet = [file for folder in folders for file in sorted(folder.glob("[!.]*.parquet"))]
    return parquet, [file for folder in folders for file in sets_in(folder)]


def _is_shard(path: Path) -> bool:
    try:
        read_header(path)
    except ShardError:
        return looks_like_shard(path.name)
    return True


def _by_split(path: Path, files: list[Path]) -> dict[str, list[Path]]:
    """Within a folder, a word in a file's path names its split."""
    if path.is_file():
        return {"": files}
    splits: dict[str, list[Path]] = {}
    for file in files:
        words = re.findall("[a-z]+", str(file.relative_to(path)).lower())
        name = next((_SPLIT_OF_WORD[word] for word in words if word in _SPLIT_OF_WORD), "")
        splits.setdefault(name, []).append(file)
    if len(splits) > 1 and "" in splits:
        splits["train"] = splits.pop("") + splits.get("train", [])
    return splits


def _arrow_side(
    path: Path, format: str, splits: dict[str, list[Path]], other: Manifest | None
) -> Side:
    records = {name: partial(arrow_records, files, KNOWN) for name, files in splits.items()}
    return ForeignSide(str(path), format, records, other)


def _rows(paths: list[Path]) -> Iterator[Record]:
    return iter(ShardSet(paths))
