"""Megatron's and MindSpeed-LLM's pairs of `.bin` and `.idx` files."""

import glob
import os
import re
from collections.abc import Iterator
from itertools import pairwise, zip_longest
from pathlib import Path

import numpy as np

from converters.checks.diff.sample import Sample, sample_of
from converters.checks.diff.sides.base import Side
from converters.checks.diff.sides.columns import Record
from converters.core.arrays import IntVector
from converters.core.errors import MindshardError
from converters.core.recipe import SPLITS
from converters.export.indexed import HEADER, MAGIC, VERSION

_TYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2"}
_SUFFIX = re.compile(rf"_packed_(\w+?)_document$|(?:_({'|'.join(SPLITS[1:])}))?_text_document$")

Stems = dict[str, Path]  # MindSpeed-LLM's by key, Megatron's by split


def find_indexed(path: Path) -> tuple[bool, Stems] | None:
    """Whether they are MindSpeed-LLM's, and the files. `path` is one, their prefix or folder."""
    stem = path.with_suffix("") if path.suffix in (".bin", ".idx") else path
    if Path(f"{stem}.idx").is_file():
        suffix = _SUFFIX.search(stem.name)
        if not (suffix and suffix[1]):
            return False, {"": stem}
        path = stem.with_name(stem.name[: suffix.start()])
    elif path.is_file():
        return None
    groups: dict[tuple[str, bool], Stems] = {}
    is_folder = path.is_dir() and any(path.glob("*.idx"))
    beside = path.parent.glob(f"{glob.escape(path.name)}_*.idx")
    for index in sorted(path.glob("[!.]*.idx") if is_folder else beside):
        suffix = _SUFFIX.search(index.stem)
        prefix = index.stem[: suffix.start()] if suffix else index.stem
        key, split = suffix.groups() if suffix else (None, None)
        if is_folder or prefix == path.name:
            stems = groups.setdefault((prefix, bool(key)), {})
            stems[key or split or "train"] = index.with_suffix("")
    if len(groups) > 1:
        one, other = (next(iter(stems.values())).name for stems in list(groups.values())[:2])
        raise MindshardError(f"{path}: has several sets, such as {one} and {other}. Name one file.")
    return next(((has_keys, stems) for (_, has_keys), stems in groups.items()), None)


def documents(stem: Path) -> Iterator[IntVector]:
    """A document may consist of several sequences, such as its sentences."""
    kind, ends = _read_index(Path(f"{stem}.idx"))
    path = Path(f"{stem}.bin")
    with path.open("rb") as data:
        if (size := os.fstat(data.fileno()).st_size) != ends[-1]:
            raise MindshardError(
                f"{path}: has {size:,} bytes, but its index says {ends[-1]:,}. Copy both again."
            )
        for start, end in pairwise(ends.data):
            yield np.frombuffer(data.read(end - start), kind)


def _read_index(path: Path) -> tuple[np.dtype[np.int64], IntVector]:
    """The type of the values, and the byte at which each document begins and the last one ends."""
    damaged = MindshardError(f"{path}: is damaged, or not an index of Megatron's. Copy it again.")
    with path.open("rb") as index:
        header = index.read(HEADER.size).ljust(HEADER.size, b"\0")
        magic, version, code, sequences, count = HEADER.unpack(header)
        is_whole = path.stat().st_size >= HEADER.size + 12 * sequences + 8 * count
        if (magic, version) != (MAGIC, VERSION) or not is_whole or not count:
            raise damaged
        if code not in _TYPES:
            raise MindshardError(f"{path}: describes values that are not whole numbers.")
        kind, ends = np.dtype(_TYPES[code]), np.zeros(sequences + 1, np.int64)
        np.fromfile(index, "<i4", sequences).cumsum(out=ends[1:])
        ends *= kind.itemsize
        if not np.array_equal(np.fromfile(index, "<i8", sequences), ends[:-1]):
            raise damaged
        firsts = np.fromfile(index, "<i8", count)
    is_ordered = (firsts[1:] >= firsts[:-1]).all() and (ends[1:] >= ends[:-1]).all()
    if not is_ordered or (firsts[0], firsts[-1]) != (0, sequences):
        raise damaged
    return kind, ends[firsts]


def mindspeed_records(stems: Stems) -> Iterator[Record]:
    for values in zip_longest(*map(documents, stems.values())):
        for stem, value in zip(stems.values(), values, strict=True):
            if value is None:
                raise MindshardError(f"{stem}.idx: has fewer entries than the files beside it.")
        yield dict(zip(stems, values, strict=True))


class MegatronSide(Side):
    format = "Megatron's files"

    def __init__(self, stems: Stems) -> None:
        self._stems, self.splits, self.names_splits = stems, list(stems), len(stems) > 1

    def samples(self, split: str) -> Iterator[Sample]:
        for number, ids in enumerate(documents(stem := self._stems[split])):
            if len(ids) and not 0 <= ids.min() <= ids.max() < 2**31:
                raise MindshardError(f"{stem}.bin: document {number} has a value that is no id.")
            if len(ids):
                yield sample_of(ids, ids, number)

    def guesses(self) -> list[str]:
        return ["Each document that has tokens was taken as one sample, with all of them trained."]
