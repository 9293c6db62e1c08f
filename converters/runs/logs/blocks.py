"""A log of any size, in blocks. It stays bytes, so text in any encoding may lie between steps."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from converters.core.errors import MindshardError
from converters.core.notices import Notice, warning
from converters.sources.containers.compression import DAMAGE, decompressed

_CUT_SHORT = warning(
    "log_cut_short",
    "{log}: its compressed data ends too early, so later steps may be missing.",
    "Copy it again when it is complete.",
)
_BLOCK_BYTES = 1 << 20
_TERMINAL_CODE = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")


def read_blocks(name: str, notices: list[Notice]) -> Iterator[bytes]:
    with Path(name).expanduser().open("rb") as file:
        try:
            blocks = _large_blocks(decompressed(file), name, notices)
            first = next(blocks)
            if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # from PowerShell
                texts = codecs.iterdecode(chain([first], blocks), "utf-16", "replace")
                yield from map(str.encode, texts)
            else:
                yield first.removeprefix(codecs.BOM_UTF8)
                yield from blocks
        except DAMAGE as error:
            raise MindshardError(f"{name}: is damaged ({error}). Copy it again.") from error


def _large_blocks(stream: io.BufferedIOBase, name: str, notices: list[Notice]) -> Iterator[bytes]:
    """`read` would lose the last block of a compressed file that is cut short."""
    block = bytearray()
    try:
        while piece := stream.read1(_BLOCK_BYTES):
            block += piece
            if len(block) >= _BLOCK_BYTES:
                yield bytes(block)
                block.clear()
    except EOFError:
        notices.append(_CUT_SHORT.filled(log=name))
    yield bytes(block)


def ending_at(mark: bytes, blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Each block but the last ends in `mark`. A progress bar's return counts as a line's end."""
    rest = b""
    for block in blocks:
        whole, found, rest = (rest[-_BLOCK_BYTES:] + block.replace(b"\r", b"\n")).rpartition(mark)
        yield plain_text(whole + found)
    yield plain_text(rest)


def plain_text(block: bytes) -> bytes:
    """Without colours, and without the no-break spaces of a web console."""
    block = block.replace(b"\xc2\xa0", b" ") if b"\xa0" in block else block
    return _TERMINAL_CODE.sub(b"", block) if b"\x1b" in block else block
