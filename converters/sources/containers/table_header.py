"""Finds the header of a CSV or TSV file, and shows the lines above it."""

import csv
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from converters.core.errors import MalformedRecord, MindshardError
from converters.core.notices import remark, warning
from converters.sources.containers.reading import Reading
from converters.sources.containers.text import TextFile
from converters.sources.fields import brief, fold
from converters.sources.file_names import data_suffix

TITLE_LINES = 30

_SEPARATORS = ",\t;|"
_MOST_TITLES, _LONGEST_TITLE, _LONGEST_NAME = 3, 200, 64
_NAME = re.compile(r"\s*[\w.-]*\s*")
_TITLES = remark("title_lines", "Skipped {count} title line{s} above a header: {places}.")
_ROWS_ABOVE = warning(
    "rows_above",
    "Skipped {count} line{s} above a header that may be data: {places}.",
    "Move the header above such rows, or delete them.",
)
_HEADER_AGAIN = remark("header_again", "Skipped {count} repeated header{s}: {places}.")
_NEW_HEADER = warning(
    "new_header",
    "Took {count} row{s} for the header of another table: {places}.",
    "Save each table as a file of its own.",
)


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    is_spaced: bool  # a space follows each separator, and belongs to no cell
    is_quoted: bool
    cells: list[str]

    @cached_property
    def names(self) -> list[str]:
        return [name for name in self.cells if name.strip()]

    @cached_property
    def folded_names(self) -> set[str]:
        return set(map(fold, self.names))

    @cached_property
    def width(self) -> int:
        """Up to the last column that has a name."""
        return max((n for n, name in enumerate(self.cells, 1) if name.strip()), default=0)

    @property
    def dialect(self) -> dict[str, Any]:
        return {"delimiter": self.separator, "skipinitialspace": self.is_spaced}

    def split(self, line: str) -> list[str]:
        return next(csv.reader([line.replace("\0", "")], **self.dialect), [])


class _NoHeader(MindshardError):
    """No line names known fields."""


def find_header(file: TextFile, top: list[str], reading: Reading) -> Header:
    """The first line that, split at some separator, names fields that can be read."""
    widest: tuple[int, int, MalformedRecord] | None = None
    most = 0  # cells in any earlier line
    for number, line in enumerate(top[:TITLE_LINES], 1):
        for separator in sorted(_SEPARATORS, key=line.count, reverse=True):
            spaced = 0 < line.count(separator) == line.count(separator + " ")
            header = Header(number, separator, spaced, line.startswith('"'), [])
            header = replace(header, cells=header.split(line))
            names = header.names
            try:
                reading.check_header(names)
            except MalformedRecord as fault:
                most = max(most, len(names))
                if widest is None or (widest[0] < 2 <= len(names)):
                    widest = len(names), number, fault
                continue
            if number > 1 and len(names) <= most and _is_known_by_one_name(names, reading):
                continue  # more likely a row of data in which some cell says "text"
            return header
    _, number, why = widest or (0, 1, MalformedRecord("the file is empty"))
    is_named_so = data_suffix(file.name) in (".csv", ".tsv")
    hint = "" if is_named_so else " Plain text is read from a file whose name ends in .txt."
    problem = f"found no header row that names known columns: {why}.{hint}"
    raise _NoHeader(*file.error(number, problem).args)


def header_in_text(file: TextFile, top: list[str], reading: Reading) -> Header | None:
    """For a .txt file: prose can have a line that reads like a header, but no rows under it."""
    cells = re.split(f'[{_SEPARATORS}"\n]', "".join(top[:TITLE_LINES]))
    if any(reading.may_read(cell) for cell in cells if 0 < len(cell) <= _LONGEST_NAME):
        with suppress(_NoHeader, csv.Error):
            if _heads_a_table(header := find_header(file, top, reading), top, reading):
                return header
    return None


def _heads_a_table(header: Header, top: list[str], reading: Reading) -> bool:
    titles = sum(bool(line.strip()) for line in top[: header.line - 1])
    is_sentence = header.is_spaced and not all(map(_NAME.fullmatch, header.names))
    is_sure = not _is_known_by_one_name(header.names, reading)
    if not (titles or is_sentence) and (is_sure or _is_bare(header)):
        return True
    below = csv.reader(top[header.line :][: 10 * TITLE_LINES], **header.dialect)
    fits = [len(cells) == len(header.cells) for cells in below if cells]
    if header.width == 1:
        is_by_line = reading.source.documents_by == "line"
        return not titles and all(fits) and is_by_line and bool(fits)
    if is_sentence or (titles and header.is_spaced):
        return is_sure and all(fits) and len(fits) > max(1, titles)
    return 2 * sum(fits) > len(fits) and sum(fits) >= titles


def _is_bare(header: Header) -> bool:
    """Such as `text,label`, which no sentence is."""
    return (
        header.width > 1 and not any(" " in name for name in header.names) and not header.is_spaced
    )


def show_lines_above(file: TextFile, header: Header, top: list[str], reading: Reading) -> None:
    above = [(n, line.strip()) for n, line in enumerate(top[: header.line - 1], 1) if line.strip()]
    filled = [line for _, line in above if line.strip(_SEPARATORS + ' "')]
    for number, line in above:
        is_title = line not in filled or re.fullmatch(r'"?sep=.?"?', line) is not None
        is_title = is_title or (len(filled) <= _MOST_TITLES and not _may_be_a_row(line, header))
        reading.tally.add(_TITLES if is_title else _ROWS_ABOVE, file.name, _shown(number, line))


def _may_be_a_row(line: str, header: Header) -> bool:
    cells = header.split(line)
    filled = [cell for cell in cells if cell.strip()]
    if len(line) > _LONGEST_TITLE or (len(cells) == len(header.cells) == len(filled)):
        return True
    is_prose = header.separator == "," and not header.is_spaced
    return sum(not (is_prose and cell.startswith(" ")) for cell in filled) > 1


def later_header(
    file: TextFile, header: Header, line: int, cells: list[str], reading: Reading
) -> Header | None:
    """Where tables were concatenated: the header that this row is, if it is one."""
    if max(map(len, cells)) > _LONGEST_NAME and cells != header.cells:
        return None
    # A byte order mark hides a quote from the parser.
    first = cells[0][1:].strip('"') if cells[0].startswith("\ufeff") else cells[0]
    cells = [first, *cells[1:]]
    old_names, new_names = header.folded_names, set(map(fold, cells)) - {""}
    known = {name for name in new_names if name in old_names or reading.may_read(name)}
    if not known:
        return None
    new = replace(header, line=line, cells=cells)
    is_again = new.names == header.names or (len(new.names) > 1 and new_names == old_names)
    if is_again and len(new.names) == len(header.names):
        reading.tally.add(_HEADER_AGAIN, file.name, f"line {line}")
        return new
    if len(known) < 2 or len(new_names) < len(new.names) or not reading.knows(new.names):
        return None
    if known == new_names or len(old_names & new_names) > 1:
        if all(_NAME.fullmatch(name) or fold(name) in old_names for name in new.names):
            reading.tally.add(_NEW_HEADER, file.name, _shown(line, header.separator.join(cells)))
            return new
    elif all(map(_NAME.fullmatch, new.names)) and not _is_known_by_one_name(new.names, reading):
        raise file.error(
            line,
            "this row looks like the header of another table. Save each table as a file of its "
            "own. If the row is data, save the table as JSON Lines.",
        )
    return None


def _is_known_by_one_name(names: list[str], reading: Reading) -> bool:
    return any(reading.knows([name]) for name in names)


def _shown(number: int, line: str) -> str:
    return f"line {number} ({brief(line)})"
