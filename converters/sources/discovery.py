"""From what the user typed to a list of data files. Every other file that it covers is named."""

import os
import re
from collections import Counter
from collections.abc import Callable
from functools import cache
from glob import glob
from pathlib import Path

from converters.core.errors import MindshardError
from converters.core.manifest import MANIFEST, is_manifest
from converters.core.notices import Notice, Notices, warning
from converters.sources.file_names import (
    DATA_SUFFIXES,
    TEXT_SUFFIX,
    data_stem,
    data_suffix,
    holds_no_records,
)
from converters.sources.tally import Tally
from converters.sources.walk import DUPLICATE_LINK, NO_RECORDS, Walk

_UNKNOWN_ENDING = warning(
    "unknown_file_ending",
    "Did not read {count} file{s} that may hold data: {places}.",
    f"A folder gives the files that end in {', '.join(DATA_SUFFIXES)}. Name others as INPUTs or "
    "by a glob; unpack archives, and save spreadsheets as CSV.",
    manual="Name them as INPUTs. Unpack archives first.",
)
_TEXT_BESIDE_DATA = warning(
    "text_beside_data",
    "Did not read {count} .txt file{s} beside other data: {places}.",
    "To read text files, name them as INPUTs or by a glob that ends in .txt.",
    manual="Name them as INPUTs.",
)
_SAVED_DATASET = warning(
    "saved_dataset",
    "Did not read {count} folder{s} saved by `datasets`: {places}.",
    "Name each as an INPUT.",
    manual="Name them as INPUTs.",
)
_INSIDE_SAVED = warning(
    "inside_saved_dataset",
    "Did not read {count} file{s} inside a folder saved by `datasets`: {places}.",
    "Name each as an INPUT, if it holds data.",
)
_ONLY_ENDINGS_DIFFER = warning(
    "only_endings_differ",
    "Read {count} files whose names differ only in their endings: {places}.",
    "If they hold the same records, those are trained twice: name the files that you want.",
    manual="If they are copies, name only one.",
)
_SIDECAR = re.compile(r"manifest\.json|rejects\.jsonl|tokenizer/[^/]+|\w+\.samples\.npy")
_WRITTEN_BY_DATASETS = re.compile(r"state\.json|dataset_dict\.json|.*\.arrow")


def is_saved_dataset(path: Path) -> bool:
    return os.path.isfile(path / "dataset_dict.json") or (
        os.path.isfile(path / "state.json") and os.path.isfile(path / "dataset_info.json")
    )


def expand(
    pattern: str, base: Path, tally: Tally, holds_documents: Callable[[str], bool]
) -> list[str]:
    """A file, a folder's data files, or a glob's matches: sorted, and spelt as the user began."""
    pattern = os.path.expanduser(pattern)
    path, walk = base / pattern, Walk(base)
    if path.is_file():
        return [pattern]
    if path.is_dir():
        walk.folder(pattern)
    elif path.exists():
        raise MindshardError(f"{pattern}: is not a regular file. Save the data to a file first.")
    else:
        walk.glob(pattern)

    def without(names: list[str], notice: Notice, test: Callable[[str], bool]) -> list[str]:
        walk.left_out[notice].update(filter(test, names))
        return [name for name in names if name not in walk.left_out[notice]]

    is_ours = _earlier_outputs(base)
    names = without(sorted(walk.files), NO_RECORDS, lambda n: holds_no_records(n) or is_ours(n))
    if path.is_dir():
        names = _outside_saved_datasets(names, base, walk)
        readable = (*DATA_SUFFIXES, TEXT_SUFFIX)
        names = without(names, _UNKNOWN_ENDING, lambda name: data_suffix(name) not in readable)
    if any(data_suffix(name) != TEXT_SUFFIX for name in names):
        # A glob says more than a folder does: it may well be meant for JSON in a .txt file.
        is_left = (lambda _: True) if path.is_dir() else holds_documents
        names = without(
            names, _TEXT_BESIDE_DATA, lambda n: data_suffix(n) == TEXT_SUFFIX and is_left(n)
        )
    names = without(names, DUPLICATE_LINK, _second_names(names, base).__contains__)
    if not names:
        raise _nothing_to_read(pattern, path.is_dir(), walk)
    _report(walk, tally)
    stems = Counter(data_stem(name) for name in names if data_suffix(name) in DATA_SUFFIXES)
    tally.add_files(_ONLY_ENDINGS_DIFFER, [name for name in names if stems[data_stem(name)] > 1])
    return names


def warn_of_files_in_saved_dataset(folder: str, base: Path, tally: Tally) -> None:
    walk = Walk(base)
    walk.folder(os.path.expanduser(folder))
    others = (n for n in walk.files if not _WRITTEN_BY_DATASETS.fullmatch(os.path.basename(n)))
    tally.add_files(_INSIDE_SAVED, sorted(name for name in others if not holds_no_records(name)))


def _earlier_outputs(base: Path) -> Callable[[str], bool]:
    """An earlier output beside the data must not become data."""

    @cache
    def prefixes(folder: Path) -> list[str]:
        manifests = filter(is_manifest, map(folder.joinpath, glob(f"*{MANIFEST}", root_dir=folder)))
        return [str(manifest).removesuffix(MANIFEST) for manifest in manifests]

    def is_ours(name: str) -> bool:
        path = (base / name).resolve()
        text, shard = str(path), str(path).removesuffix(".db")
        for prefix in (prefix for folder in path.parents[:2] for prefix in prefixes(folder)):
            if text.startswith(prefix) and _SIDECAR.fullmatch(text, len(prefix)):
                return True
            if text.startswith(prefix[:-1]) and all(map(os.path.isfile, [shard, f"{shard}.db"])):
                return True
        return False

    return is_ours


def _outside_saved_datasets(names: list[str], base: Path, walk: Walk) -> list[str]:
    is_saved, kept = cache(lambda folder: is_saved_dataset(base / folder)), []
    for name in names:
        folder, own = os.path.split(name)
        if not (_WRITTEN_BY_DATASETS.fullmatch(own) and is_saved(folder)):
            kept.append(name)
        elif not is_saved(os.path.dirname(folder)):  # else it is a split of that one
            walk.left_out[_SAVED_DATASET].add(folder)
    return kept


def _second_names(names: list[str], base: Path) -> set[str]:
    """Of several names for one file, the first that is no link stays."""
    first: dict[object, str] = {}
    for name in sorted(names, key=lambda name: (base / name).is_symlink()):
        status = (base / name).stat()
        # Inodes only where they are needed: mounted object stores make them up.
        file = (status.st_dev, status.st_ino) if status.st_nlink > 1 else (base / name).resolve()
        first.setdefault(file, name)
    return set(names).difference(first.values())


def _report(walk: Walk, tally: Tally) -> None:
    for notice in sorted(walk.left_out, key=lambda notice: notice.text):
        # One of each ending comes first, so that a thousand of one kind do not hide another.
        names = sorted(walk.left_out[notice])
        firsts = set({data_suffix(name): name for name in reversed(names)}.values())
        tally.add_files(notice, sorted(names, key=lambda name: name not in firsts))


def _nothing_to_read(pattern: str, is_folder: bool, walk: Walk) -> MindshardError:
    notices = Notices()
    _report(walk, Tally(notices))
    if is_folder:
        endings = ", ".join([*DATA_SUFFIXES, TEXT_SUFFIX])
        problem = f"holds no data file that ends in {endings}. Name the files themselves."
    elif walk.files:
        problem = "matches no data file. To read one of these, name the file itself."
    else:
        problem = "no such file or folder, and no file matches it as a glob."
    return MindshardError(" ".join([f"{pattern}: {problem}", *notices.warnings, *notices.remarks]))
