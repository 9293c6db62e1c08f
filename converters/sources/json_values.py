"""Cuts a JSON array, or a run of indented objects, into records without parsing it.

Only quotes, brackets and commas are looked at, with NumPy, so one process keeps many workers fed
and the file never has to fit in memory.
"""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from converters.core import limits
from converters.core.errors import MindshardError
from converters.sources.chunks import JsonValues, NotJson, parse_json
from converters.sources.text import TextFile

_MARKS = bytes(byte in b'"\\[]{},\n' for byte in range(256))
_DEPTH_STEP = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)
_CONTENT = re.compile(rb"[^\s,]")


def json_chunks(file: TextFile, blocks: Iterator[bytes]) -> Iterator[JsonValues]:
    text, line, in_array = b"", 1, False
    while True:
        more = _read_at_least(blocks, len(text))  # doubling keeps a huge record linear
        text += more
        while content := _CONTENT.search(text):
            if not in_array and content[0] == b"[":
                line += text.count(b"\n", 0, content.end())
                text, in_array = text[content.end() :], True
            ends, closer, broken = _record_ends(text)
            if ranges := _ranges(text, ends):
                yield JsonValues(text[: ends[-1]], line, ranges)
            done = ends[-1] if ends else 0
            if broken or (closer and not (in_array and text[done : done + 1] == b"]")):
                raise _derailed(file, line, text, done)
            line += text.count(b"\n", 0, done)
            text = text[done + closer :]
            if not closer:
                break
            in_array = False
        if len(text) > limits.RECORD_BYTES:
            raise file.too_large(line)
        if not more:
            break
    if in_array or _CONTENT.search(text):
        raise _derailed(file, line, text, 0)


def _read_at_least(blocks: Iterator[bytes], size: int) -> bytes:
    read = b""
    for block in blocks:
        read += block
        if read and len(read) >= min(size, limits.RECORD_BYTES - size):
            break
    return read


def _record_ends(text: bytes) -> tuple[list[int], bool, bool]:
    """Where top-level values end; whether an unopened bracket or a broken string cut that short."""
    places = np.flatnonzero(np.frombuffer(text.translate(_MARKS), np.bool_))
    marks = np.frombuffer(text, np.uint8)[places]
    in_string = np.logical_xor.accumulate((marks == ord('"')) & ~_escaped(places, marks))
    steps = _DEPTH_STEP[marks] * ~in_string
    depths = steps.cumsum(dtype=np.int32)
    stops = np.flatnonzero((depths < 0) | (in_string & (marks == ord("\n"))))
    stop = stops[0] if len(stops) else len(places)
    closes, commas = steps < 0, (marks == ord(",")) & ~in_string
    ends = (places + closes)[:stop][((closes | commas) & (depths == 0))[:stop]].tolist()
    closer = bool(len(stops) and depths[stop] < 0)
    if closer:
        ends.append(int(places[stop]))
    return ends, closer, bool(len(stops)) and not closer


def _escaped(places: NDArray[np.intp], marks: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Which marks follow an odd number of backslashes."""
    follows = np.zeros(len(places), np.bool_)
    follows[1:] = (marks[:-1] == ord("\\")) & (np.diff(places) == 1)
    candidates = np.flatnonzero(follows)
    starts_run = np.diff(candidates, prepend=-2) != 1
    run_starts = np.maximum.accumulate(np.where(starts_run, candidates, 0))
    follows[candidates] = (candidates - run_starts) % 2 == 0
    return follows


def _ranges(text: bytes, ends: list[int]) -> list[tuple[int, int]]:
    pieces = zip([0, *ends], ends, strict=False)
    return [(m.start(), end) for start, end in pieces if (m := _CONTENT.search(text, start, end))]


def _derailed(file: TextFile, line: int, text: bytes, done: int) -> MindshardError:
    """After a broken quote or bracket nobody knows where records start, so none can be skipped."""
    content = _CONTENT.search(text, done)
    start = content.start() if content else len(text)
    line += text.count(b"\n", 0, start)
    fault = parse_json(text[start:]) if content else None
    if isinstance(fault, NotJson) and "EOF" not in str(fault):
        return file.error(
            line + fault.lines_in,
            f"{fault}. A quote or bracket is out of place, so --skip-bad cannot pass it.",
        )
    return file.error(
        line,
        "the JSON that starts here is never closed. Is the file cut short, or a bracket missing above?",
    )
