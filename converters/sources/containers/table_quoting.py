"""Rows that parse, but perhaps not as their writer meant them.

Many tables are written by joining cells, with no quoting at all. There a stray quote swallows the
rows below it, and a comma in a text moves the cells after it.
"""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from converters.core.notices import Notice, remark, warning
from converters.sources.containers.table_header import Header

_QUOTED_WITH_QUOTES = re.compile(r'"[^"]*(""[^"]*)+"')
_QUOTED_FOR_NO_REASON = re.compile(r'(^|\t)"[^"\t,]+"(\t|$)')
_FEW_LINES = 10


@dataclass(slots=True)
class Row:
    cells: list[str]
    lines: list[str]  # as the file has them


@dataclass(frozen=True)
class Doubt:
    """What comes of it depends on whether other rows show that the writer quotes its cells."""

    applies: Callable[[Row, Header], bool]
    if_quoting: Notice | None
    otherwise: Notice | str  # a text says why the row is malformed


def quotes_are_text(header: Header, lines: list[str]) -> bool:
    """Whether a TSV file has one row on each line, and quotes that no quoting could have left."""
    rows = [line.removesuffix("\n").split("\t") for line in lines if line.strip()]
    if header.separator != "\t" or header.is_quoted or header.is_spaced:
        return False
    if any(len(cells) != len(header.cells) for cells in rows):
        return False
    if any(_QUOTED_WITH_QUOTES.fullmatch(cell) for cells in rows for cell in cells):
        return False
    reader, start = csv.reader(lines, strict=True, **header.dialect), 0
    try:
        for _ in reader:
            cells = lines[start].split("\t") if reader.line_num == start + 1 else []
            if any('"' in cell and not cell.startswith('"') for cell in cells):
                return True
            start = reader.line_num
    except csv.Error:
        return True
    return False


def shows_quoting(row: Row, header: Header) -> bool:
    """Whether this row is right only because its cells are quoted."""
    if len(row.cells) != len(header.cells):
        return False
    text = "".join(row.lines)
    if any('"' in cell and '"{}"'.format(cell.replace('"', '""')) in text for cell in row.cells):
        return True
    return not _swallows_rows(row, header) and (
        len(row.lines) > 1 or any(header.separator in cell for cell in row.cells)
    )


def _swallows_rows(row: Row, header: Header) -> bool:
    if len(row.lines) == 1 or len(header.cells) == 1:
        return False
    if not _is_like_a_row(row.lines[0], header) or header.separator not in "".join(row.lines[1:]):
        return False
    others = [_is_like_a_row(line, header) for line in row.lines[1:] if line.strip()]
    return 2 * sum(others) >= len(others) > 0


def _may_swallow_rows(row: Row, header: Header) -> bool:
    """A few answers in a thousand have short lines with a comma each: numbers, or code."""
    return header.separator == "," and len(row.lines) < _FEW_LINES and _swallows_rows(row, header)


def _is_like_a_row(line: str, header: Header) -> bool:
    first, *others = line.split(header.separator)
    if header.separator != "\t" and not header.is_spaced:
        others = [cell for cell in others if not cell.startswith(" ")]  # as after a comma in prose
    is_indented = not first.strip() and bool(header.cells[0].strip())
    return len(others) == len(header.cells) - 1 and not is_indented


def _splits_a_sentence(row: Row, header: Header) -> bool:
    """`hello, world,answer` under three names may be two cells, with the third one left out."""
    text = "".join(row.lines)
    if header.separator not in ",;" or header.is_spaced or f"{header.separator} " not in text:
        return False
    return any(
        after[:1] == " "
        and (before[-1:] + after[1:2]).isalnum()
        and bool(before)
        and f"{before}{header.separator}{after}" in text
        for before, after in zip(row.cells, row.cells[1:], strict=False)
    )


def _loses_its_quotes(row: Row, header: Header) -> bool:
    is_plain = header.separator == "\t" and len(row.lines) == 1
    return is_plain and bool(_QUOTED_FOR_NO_REASON.search(row.lines[0]))


_QUOTE_ALL = "wrap every cell in quotes, also those of the header, or save the table as JSON Lines"
MERGED = Doubt(
    _swallows_rows,
    warning(
        "merged_rows",
        "In {count} row{s}, a quoted cell runs over lines that look like rows: {places}.",
        f"Look for a stray quote there. If there is none, {_QUOTE_ALL}.",
    ),
    "a quote opens a cell that runs over lines {first} to {last}, though they look like rows of "
    "their own. If the quote is text, double it and wrap its cell in quotes. If this is one cell, "
    + _QUOTE_ALL,
)
MAYBE_MERGED = replace(
    MERGED,
    applies=_may_swallow_rows,
    if_quoting=remark(
        "maybe_merged_rows",
        "In {count} row{s}, a quoted cell has a few lines that resemble rows: {places}.",
    ),
)
SHIFTED = Doubt(
    _splits_a_sentence,
    remark(
        "maybe_split_cell",
        "In {count} row{s}, a cell starts with a space, as if a comma in a text had split it: "
        "{places}.",
    ),
    "a cell starts with a space, so a comma in a text may have moved the cells after it. "
    "Wrap that text in quotes. If the space belongs to the cell, wrap the cell in quotes",
)
UNWRAPPED = Doubt(
    _loses_its_quotes,
    None,
    warning(
        "quotes_removed",
        "In {count} row{s} of tab-separated cells, the quotes around a cell were removed: "
        "{places}.",
        f"If they are text, double them. Either way, {_QUOTE_ALL}.",
    ),
)
