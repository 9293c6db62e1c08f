"""The files that a recipe names, and their chunks."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from converters.core.errors import MindshardError
from converters.core.hashing import sha256_of
from converters.core.manifest import Input
from converters.core.recipe import Recipe, Source
from converters.sources.chunks import Chunk
from converters.sources.containers import file_chunks
from converters.sources.forms import RecordReader
from converters.sources.paths import expand


@dataclass
class InputFile:
    name: str
    path: Path
    source_number: int
    source: Source
    size: int = field(init=False)

    def __post_init__(self) -> None:
        self._state = self._current_state()
        self.size = self._state[0]

    def _current_state(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    @cached_property
    def sha256(self) -> str:
        return sha256_of(self.path)

    def chunks(self) -> Iterator[tuple[Chunk, float]]:
        """Each with the share of the input read so far."""
        check = RecordReader(self.source).check_header
        yield from file_chunks(self.path, self.name, self.source.encoding, check)
        if self._current_state() != self._state:
            raise InputChanged(f"{self.name}: changed while it was being read. Run again.")

    def describe(self) -> Input:
        return Input(self.name, self.source_number, self.size, self.sha256)


class InputChanged(MindshardError):
    """Its chunks may belong to either version, so none may be kept."""


def find_inputs(recipe: Recipe, base: Path) -> list[InputFile]:
    inputs = []
    for number, source in enumerate(recipe.sources):
        try:
            "".encode(source.encoding), b"a".decode(source.encoding, "ignore")
        except LookupError as error:
            raise MindshardError(
                f"--encoding {source.encoding}: no such text encoding. Try gb18030 or utf-16."
            ) from error
        for name in expand(source.path, base):
            printable = name.encode(errors="backslashreplace").decode()
            inputs.append(InputFile(printable, base / name, number, source))
    return inputs
