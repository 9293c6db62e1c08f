"""The files and collections that the sources name, each a series of chunks."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from converters.core import manifest
from converters.core.errors import MindshardError
from converters.core.files.addresses import refuse_addresses
from converters.core.files.hashing import sha256_of
from converters.core.notices import Notices, warning
from converters.core.recipe import Source, SplitName
from converters.sources.containers import collections
from converters.sources.containers.chunks import Chunk
from converters.sources.containers.detect import file_chunks, file_extents, holds_documents
from converters.sources.containers.extents import Extent
from converters.sources.containers.objects import object_chunks
from converters.sources.containers.reading import Reading
from converters.sources.discovery import expand, is_saved_dataset, warn_of_files_in_saved_dataset
from converters.sources.file_names import data_stem, data_suffix
from converters.sources.forms.reader import RecordReader
from converters.sources.forms.turn_lists import as_record
from converters.sources.mock import MockSettings
from converters.sources.splits import standard_split
from converters.sources.tally import Tally, as_utf8

_UNKNOWN_SPLIT = warning(
    "unknown_split",
    "{name} was left out:",
    "name it with `split` and `into` to use it.",
    manual="Name that split in a recipe's source, with `split` and `into`.",
)

Transform = Callable[[dict[str, Any], str], dict[str, Any]]  # takes a record and its split

_TEST_FILE_IN_TRAIN = warning(
    "test_file_in_train",
    "{count} file{s} went into the train split, although the name says otherwise: {places}.",
    "In a recipe, give such files a source of their own, with `into: test` or `into: validation`.",
    manual="Give them a [source](recipes.md) with `into: test` or `into: validation`.",
)


@dataclass
class BaseInput(ABC):
    """Gives an input's chunks. `manifest.Input` is what the manifest keeps of it."""

    name: str
    reading: Reading
    source_number: int
    split: SplitName
    image_folder: Path
    size: int

    @property
    def source(self) -> Source:
        return self.reading.source

    @property
    def knows_size(self) -> bool:
        return True

    @abstractmethod
    def chunks(self) -> Iterator[tuple[Chunk, float, str]]:
        """Each with the share read so far, and a hash that covers it and all before it."""

    def unhashed_chunks(self) -> Iterator[tuple[Chunk, float]]:
        """For a reader that wants only the first few."""
        return ((chunk, share) for chunk, share, _ in self.chunks())

    @abstractmethod
    def describe(self) -> manifest.Input: ...

    def transformed(self, transform: Transform) -> "BaseInput":
        whole = replace(self, reading=replace(self.reading, is_transformed=True))

        def records() -> Iterator[Any]:
            for chunk, _, _ in whole.chunks():
                for record in chunk.records():
                    if isinstance(record, list):  # a bare list of messages must not get past it
                        record = as_record(record, self.source)
                    yield transform(record, self.split) if isinstance(record, dict) else record

        place = self.name, self.reading, self.source_number, self.split, self.image_folder
        return StreamInput(*place, self.size, records(), None)


@dataclass
class FileInput(BaseInput):
    path: Path
    times: tuple[int, int]  # mtime and ctime. A tool can put back the first, but not the second.
    pending_sha256: Callable[[], str] | None = None  # waits for the worker that hashes it

    @cached_property
    def _sha256(self) -> str:
        return self.pending_sha256() if self.pending_sha256 else sha256_of(self.path)

    def _refuse_change(self) -> None:
        status = self.path.stat()
        if (status.st_size, status.st_mtime_ns, status.st_ctime_ns) != (self.size, *self.times):
            raise MindshardError(f"{self.name}: changed while it was being read. Run again.")

    def extents(self) -> Iterator[tuple[Extent, float, str]] | None:
        """Like `chunks`. Nobody has read the file yet, so its path and times serve as hash."""
        found = file_extents(self.path, self.name, self.reading)
        self._refuse_change()
        state = os.path.abspath(self.path), self.size, *self.times
        key = hashlib.sha256(ascii(state).encode()).hexdigest()
        return None if found is None else ((extent, share, key) for extent, share in found)

    def chunks(self) -> Iterator[tuple[Chunk, float, str]]:
        suffix = data_suffix(self.name)
        for chunk, share in self.unhashed_chunks():
            sha256 = self._sha256
            self._refuse_change()
            # The same bytes are other records under another suffix.
            yield chunk, share, hashlib.sha256(f"{sha256}{suffix}".encode()).hexdigest()

    def unhashed_chunks(self) -> Iterator[tuple[Chunk, float]]:
        return file_chunks(self.path, self.name, self.reading)

    def describe(self) -> manifest.Input:
        sha256 = self._sha256
        self._refuse_change()
        return manifest.Input(self.name, self.source_number, self.split, self.size, sha256)


@dataclass
class StreamInput(BaseInput):
    """Its hash and size are those of the records as they were read."""

    records: Iterable[Any] | collections.ArrowRows
    count: int | None
    _digest: Any = field(default_factory=hashlib.sha256)
    _bytes: int = 0

    @property
    def knows_size(self) -> bool:
        return self.size > 0  # an iterator does not say how long it is

    def chunks(self) -> Iterator[tuple[Chunk, float, str]]:
        records, unread, done = self.records, [], 0
        if isinstance(records, collections.ArrowRows):
            unread = records.unread(self.reading.needed)
            records = records.records(self.name, unread)
        for chunk in object_chunks(records, unread):
            content = msgspec.msgpack.encode([*unread, *chunk.values])
            self._digest.update(content)
            self._bytes += len(content)
            done += len(chunk.values)
            yield chunk, done / self.count if self.count else 0, self._digest.hexdigest()

    def describe(self) -> manifest.Input:
        sha256 = self._digest.hexdigest()
        return manifest.Input(self.name, self.source_number, self.split, self._bytes, sha256)


@dataclass
class MockInput(BaseInput):
    """Its hash is that of the settings, which decide every id."""

    settings: MockSettings
    rows: int

    @property
    def _sha256(self) -> str:
        described = msgspec.json.encode([self.settings, self.rows, self.source_number])
        return hashlib.sha256(described).hexdigest()

    def chunks(self) -> Iterator[tuple[Chunk, float, str]]:
        done = 0
        for chunk in self.settings.chunks(self.rows, self.source_number):
            done += len(chunk)
            yield chunk, done / self.rows, self._sha256

    def describe(self) -> manifest.Input:
        return manifest.Input(self.name, self.source_number, self.split, self.size, self._sha256)

    def transformed(self, transform: Transform) -> BaseInput:
        return self


def find_inputs(
    sources: list[Source],
    base: Path,
    objects: Mapping[int, Any],
    mock: MockSettings | None,
    notices: Notices,
) -> list[BaseInput]:
    """`objects` holds the records of the sources that come from Python, by source number."""
    refuse_remote_sources(sources)
    inputs: list[BaseInput] = []
    tally = Tally(notices)
    for number, source in enumerate(sources):
        reader = RecordReader(source)
        reading = Reading(
            source, tally, reader.check_header, reader.may_read, reader.tokenised.columns_to_read
        )
        if source.mock and mock:
            inputs.append(_mock(number, reading, source.mock.rows, mock))
        elif source.python and number not in objects:
            raise MindshardError("This recipe's records came from Python. Pass them to convert().")
        elif source.python:
            inputs += _streams(number, reading, base, objects[number], notices)
        elif source.path and not is_saved_dataset(_below(base, source.path)):
            inputs += _files(number, reading, base)
        else:
            data = collections.load_with_datasets(source, base)
            inputs += _streams(number, reading, base, data, notices)
            if source.path:
                warn_of_files_in_saved_dataset(source.path, base, tally)
    return inputs


def refuse_remote_sources(sources: list[Source]) -> None:
    for source in sources:
        refuse_addresses(source.path, source.hub, source.image_folder, source.template)


def _below(base: Path, name: str) -> Path:
    return (base / Path(name).expanduser()).absolute()


def _mock(number: int, reading: Reading, rows: int, settings: MockSettings) -> BaseInput:
    source = reading.source
    own = source.split or "train"
    split, size = source.into or standard_split(own) or "train", 4 * rows * settings.length
    return MockInput(f"{source.title}[{own}]", reading, number, split, Path(), size, settings, rows)


def _streams(
    number: int, reading: Reading, base: Path, data: Any, notices: Notices
) -> Iterator[BaseInput]:
    source = reading.source
    images = _below(base, source.image_folder or "")
    for part in collections.collections_of(data, source):
        name = f"{source.title}[{part.own_split}]"
        if part.split:
            content = part.size, part.records, part.count
            yield StreamInput(name, reading, number, part.split, images, *content)
        else:
            notices.add(_UNKNOWN_SPLIT.filled(name=name))


def _files(number: int, reading: Reading, base: Path) -> Iterator[BaseInput]:
    source = reading.source
    split = source.into or standard_split(source.split or "train")
    if split is None or "[" in (source.split or ""):
        raise MindshardError(
            f"{source.title}: for files, `split` says which split they are: train, validation or "
            "test. To take only the first records, use `limit`."
        )
    names = expand(
        source.path or "",
        base,
        reading.tally,
        lambda name: holds_documents(base / name, name, reading),
    )
    if len(names) > 1 and split == "train":
        reading.tally.add_files(_TEST_FILE_IN_TRAIN, _held_out_by_name(names))
    for name in names:
        images = _below(base, source.image_folder or str(Path(name).parent))
        path = base / name
        status = path.stat()
        content = status.st_size, path, (status.st_mtime_ns, status.st_ctime_ns)
        yield FileInput(as_utf8(name), reading, number, split, images, *content)


def _held_out_by_name(names: list[str]) -> list[str]:
    """By the file's own name, or else by the nearest folder that not all of them share."""
    shared = len(os.path.commonprefix([name.split("/") for name in names]))

    def split_of(name: str) -> SplitName:
        steps = reversed(data_stem(name).split("/")[shared:])
        return next(filter(None, map(standard_split, steps)), "train")

    return [name for name in names if split_of(name) != "train"]
