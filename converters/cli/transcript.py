"""Decoded tokens for a terminal. All that we say stands left of a bar, and users' text right of it.

Every line of their text is wrapped here and gets the bar, so that none can pass for one of ours.
"""

import os
import re
import shutil
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

import click

from converters.core.wording import counted, printable
from converters.preview.decoding import DecodedPart, TokenRun

_MARGIN = 28
_WIDEST = 120
_LINE_BREAKS = re.compile("[\t\n\u2028\u2029↵␣]")  # and the signs that we put for blanks


def echo(lines: Iterable[str]) -> None:
    """For lines whose foreign text has passed `one_line`."""
    colour = False if os.environ.get("NO_COLOR") else bool(os.environ.get("FORCE_COLOR")) or None
    for line in lines:
        click.echo(_encodable(line), color=colour)


def _encodable(text: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def one_line(text: str) -> str:
    return _LINE_BREAKS.sub(lambda m: m[0].encode("unicode_escape").decode(), printable(text))


def heading(text: str) -> str:
    return click.style(text, bold=True)


def warning_lines(warnings: list[str]) -> Iterator[str]:
    return (click.style(f"Warning: {one_line(text)}", fg="yellow") for text in warnings)


def part_lines(parts: list[DecodedPart]) -> Iterator[str]:
    samples = sum(part.role == "sample" for part in parts)
    number = 0
    for part in parts:
        number += part.role == "sample"
        title = f"sample {number} of {samples}" if samples > 1 else part.role
        if part.role != "padding":
            size = f"{counted(part.tokens, 'token')}, {part.trained_tokens:,} trained"
            origin = f"; record {part.record} of {one_line(part.file)}" if part.file else ""
            yield click.style(f"-- {title}: {size}{origin}", fg="blue")
        for run in part.runs:
            yield from _run_lines(run)


def barred(margin: str, text: str, **style: Any) -> Iterator[str]:
    width = max(8, min(shutil.get_terminal_size((100, 0)).columns, _WIDEST) - _MARGIN - 3)
    *ended, last = map(one_line, text.split("\n"))
    newline = "↵" if _encodable("↵") == "↵" else "\\n"  # GBK lacks the sign
    lines = [line + newline for line in ended] + [last] * bool(last or not ended)
    for line in lines:
        for piece in _wrapped(_encodable(line if line.strip(" ") else "␣" * len(line)), width):
            left = click.style(margin.ljust(_MARGIN), **style)
            yield f"{left} {click.style('|', dim=True)} {click.style(piece, **style)}"
            margin = ""


def _run_lines(run: TokenRun) -> Iterator[str]:
    place = "target" if run.start is None else run.start
    state = "trained" if run.trained else "untrained"
    if run.label is not None and run.trained:
        state = "relabelled"
    yield from barred(f"{place:>8}  {state:<10} {run.kind}", run.text, **_style(run))
    if run.label is not None:
        meaning = "trained as" if run.trained else "unused label"
        yield from barred(f"{'':>10}{meaning}", run.label, fg="magenta", dim=not run.trained)


def _style(run: TokenRun) -> dict[str, Any]:
    if run.kind == "padding":
        return {"fg": "red", "bold": True} if run.trained else {"dim": True}
    if run.label is not None and run.trained:
        return {"fg": "magenta", "bold": True}
    if run.kind == "control":
        return {"fg": "green", "bold": True} if run.trained else {"fg": "yellow"}
    return {"fg": "green"} if run.trained else {}


def _wrapped(line: str, width: int) -> Iterator[str]:
    """By cells, which textwrap cannot count. A character of doubtful width is given two."""
    start, used, place = 0, 0, 0
    while place < len(line):
        used += 2 if unicodedata.east_asian_width(line[place]) in "WFA" else 1
        if used > width:
            after_space = line.rfind(" ", max(start, place - width // 3), place) + 1
            place = after_space or place
            yield line[start:place]
            start, used = place, 0
        else:
            place += 1
    yield line[start:]
