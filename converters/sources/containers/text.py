"""A possibly compressed text file as blocks of valid UTF-8."""

import codecs
import io
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from converters.core import limits
from converters.core.errors import MindshardError
from converters.sources.containers.compression import DAMAGE, decompressed
from converters.sources.containers.other_kinds import refuse_other_kinds

BLOCK_BYTES = 1 << 20
_BLOCKS_TO_A_CHECKSUM = 64


def count_newlines(text: bytes) -> int:
    """Several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


class TextFile:
    def __init__(self, path: Path, name: str, encoding: str) -> None:
        self.path, self.name, self._encoding = path, name, encoding
        self.position = 0  # in the file on disk, for the progress bar

    def error(self, line: int, problem: str) -> MindshardError:
        return MindshardError(f"{self.name}, line {line}: {problem}")

    def too_large(self, line: int) -> MindshardError:
        return self.error(
            line,
            f"a record passes the limit of {limits.RECORD_BYTES >> 20} MiB. "
            "Look for a missing bracket or quote there, or split the record.",
        )

    def blocks(self) -> Iterator[bytes]:
        decoder = codecs.getincrementaldecoder(self._encoding)()
        is_utf8 = codecs.lookup(self._encoding).name == "utf-8"
        line, first = 1, True
        raw_blocks = self._raw_blocks()
        for raw in raw_blocks:
            try:
                text = decoder.decode(raw, final=not raw)
                block = raw if is_utf8 else text.encode()
            except UnicodeError as error:
                # Damage in a compressed file shows as wrong text before its checksum comes.
                deque(islice(raw_blocks, _BLOCKS_TO_A_CHECKSUM), maxlen=0)
                newlines = 0
                if isinstance(error, UnicodeDecodeError):
                    newlines = error.object[: error.start].count(b"\n")
                raise self._wrong_encoding(line + newlines) from error
            if first and b"\0" in block[:16]:  # UTF-16 of plain ASCII is also valid UTF-8
                raise self._wrong_encoding(1)
            line += count_newlines(block)
            yield block.removeprefix(codecs.BOM_UTF8) if first else block
            first = False

    def _wrong_encoding(self, line: int) -> MindshardError:
        return self.error(
            line,
            f"the file stops being {self._encoding.upper()} here. Name its encoding with "
            "--encoding (gb18030, utf-16, big5, cp1252, ...), or save it as UTF-8.",
        )

    def _raw_blocks(self) -> Iterator[bytes]:
        """Ends with an empty block."""
        with self.path.open("rb") as file:
            stream = decompressed(file)
            try:
                block = stream.read(BLOCK_BYTES)
                refuse_other_kinds(self.name, block)
                while block:
                    self.position = file.tell()
                    yield block
                    block = stream.read(BLOCK_BYTES)
            except DAMAGE as error:
                raise MindshardError(
                    f"{self.name}: is damaged or cut short ({error}). Copy it again."
                ) from error
        yield b""

    def whole_lines(self, blocks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
        """Blocks cut at line ends, each with the number of its first line."""
        line, rest = 1, bytearray()  # which grows in place, however long a line is
        for block in blocks:
            end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
            if end:
                lines, rest = bytes(rest) + block[:end], bytearray(block[end:])
                yield line, lines
                line += count_newlines(lines) or lines.count(b"\r")
            else:
                rest += block
            if len(rest) > limits.RECORD_BYTES:
                raise self.too_large(line)
        if rest:
            yield line, bytes(rest)

    def lines(self, blocks: Iterable[bytes], count: int) -> tuple[list[str], Iterator[str]]:
        """The lines of the first block and `count` more; and all lines, from the first."""
        pieces = (io.StringIO(text.decode(), newline=None) for _, text in self.whole_lines(blocks))
        top, rest = list(next(pieces, ())), chain.from_iterable(pieces)
        top += islice(rest, count)
        return top, chain(top, rest)
