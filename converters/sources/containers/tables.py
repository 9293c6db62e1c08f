"""CSV and TSV. Every line is a record, a part of one, or is shown as skipped."""

import csv
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from converters.core.errors import MalformedRecord
from converters.core.notices import Notice, remark, warning
from converters.sources.containers import table_quoting as quoting
from converters.sources.containers.chunks import Parsed
from converters.sources.containers.reading import Reading
from converters.sources.containers.table_header import Header, later_header, show_lines_above
from converters.sources.containers.table_quoting import Doubt, Row
from converters.sources.containers.text import BLOCK_BYTES, TextFile

_EMPTY_ROWS = remark("empty_rows", "Skipped {count} empty row{s}: {places}.")
_SHORT_ROWS = warning(
    "short_rows",
    "Read {count} row{s} with fewer cells than the header: {places}.",
    "If a missing cell is not the last, the others have moved. Give each row all of its "
    "separators.",
)
_ROW_NUMBERS = remark(
    "row_numbers",
    "Passed over {count} column{s} of numbers with no name: {places}.",
)
_UNNAMED = warning(
    "unnamed_column",
    "Did not read {count} column{s} with no name: {places}.",
    "Name each in the header, or remove it.",
)
_QUOTES_ARE_TEXT = remark(
    "quotes_are_text",
    "Kept the quotes as text in {count} tab-separated file{s} without quoting: {places}.",
)


def table_chunks(
    file: TextFile, header: Header, top: list[str], lines: Iterable[str], reading: Reading
) -> Iterator[Parsed]:
    """`top` holds the first of `lines`."""
    if len(header.folded_names) < len(header.names):
        raise file.error(header.line, "two columns have the same name. Rename one.")
    show_lines_above(file, header, top, reading)
    dialect, is_plain = header.dialect, quoting.quotes_are_text(header, top[header.line :])
    if is_plain:
        reading.tally.add(_QUOTES_ARE_TEXT, file.name)
        dialect |= {"quoting": csv.QUOTE_NONE}
    table = _Table(file, header, reading, checks_quoting=not (is_plain or header.is_quoted))
    taken: list[str] = []

    def noted(line: str) -> str:
        taken.append(line)
        return line

    line, size = header.line + 1, 0
    try:
        for cells in csv.reader(map(noted, islice(lines, line - 1, None)), strict=True, **dialect):
            table.add(line, Row(cells, taken))
            line, size, taken = line + len(taken), size + sum(map(len, taken)), []
            if size >= BLOCK_BYTES // 2:
                yield table.take_chunk()
                size = 0
    except csv.Error as error:
        yield table.take_chunk()
        raise file.error(
            line,
            f"broken quoting ({error}). A cell that holds a quote must be wrapped in quotes, "
            "with its own quotes doubled; spreadsheets save it so.",
        ) from error
    yield table.take_chunk()


class _Table:
    """Gathers a chunk's rows, since a doubtful one is judged by the others."""

    def __init__(
        self, file: TextFile, header: Header, reading: Reading, checks_quoting: bool
    ) -> None:
        self._file, self._reading, self._checks_quoting = file, reading, checks_quoting
        self._rows: list[tuple[int, Row, Any, Doubt | None]] = []
        self._shows_quoting = False
        self._unnamed_seen: set[tuple[int, Notice]] = set()
        self._begin(header)

    def _begin(self, header: Header) -> None:
        self._header, names = header, header.names
        self._unnamed = [n for n in range(header.width) if not header.cells[n].strip()]
        # If every column is needed, no row can have left one out to make room for a split text.
        may_shift = any(self._reading.knows([n for n in names if n != name]) for name in names)
        self._doubts = [quoting.MAYBE_MERGED, quoting.MERGED, quoting.UNWRAPPED]
        if may_shift:
            self._doubts.append(quoting.SHIFTED)

    def add(self, line: int, row: Row) -> None:
        if not any(map(str.strip, row.cells)):
            self._tell(_EMPTY_ROWS, line)
        elif header := later_header(self._file, self._header, line, row.cells, self._reading):
            self._begin(header)
        else:
            self._rows.append((line, row, self._record(line, row.cells), self._doubt(row)))

    def _doubt(self, row: Row) -> Doubt | None:
        if not self._checks_quoting:
            return None
        self._shows_quoting = self._shows_quoting or quoting.shows_quoting(row, self._header)
        for doubt in self._doubts:
            if doubt.applies(row, self._header):
                return doubt
        return None

    def _record(self, line: int, cells: list[str]) -> dict[str, str] | MalformedRecord:
        header = self._header
        if any(map(str.strip, cells[header.width :])):
            return MalformedRecord(
                f"the row has {len(cells)} cells, but the header names {header.width}. "
                "Wrap text that holds the separator in quotes"
            )
        record = {n: cell for n, cell in zip(header.cells, cells, strict=False) if n.strip()}
        if len(cells) < header.width and self._reading.knows(list(record)):  # else it is malformed
            self._tell(_SHORT_ROWS, line)
        for column in self._unnamed:
            if cell := "".join(cells[column : column + 1]).strip():
                notice = _ROW_NUMBERS if cell.isdecimal() else _UNNAMED
                if (column, notice) not in self._unnamed_seen:
                    self._unnamed_seen.add((column, notice))
                    self._reading.tally.add(notice, self._file.name, f"column {column + 1}")
        return record

    def take_chunk(self) -> Parsed:
        rows, self._rows, chunk = self._rows, [], Parsed([], [])
        # Some formats start every answer with a space.
        spaced = len({line for line, row, _, _ in rows for c in row.cells[1:] if c[:1] == " "})
        is_habit = spaced > max(1, len(rows) / 2)
        for line, row, record, doubt in rows:
            outcome = doubt and (doubt.if_quoting if self._shows_quoting else doubt.otherwise)
            if doubt is quoting.SHIFTED and (is_habit or isinstance(record, MalformedRecord)):
                outcome = None
            if isinstance(outcome, str):
                fault = MalformedRecord(outcome.format(first=line, last=line + len(row.lines) - 1))
                for number, text in enumerate(row.lines, line):  # so that each lost row counts
                    if text.strip():
                        chunk.append(fault, number)
                continue
            if outcome:
                self._tell(outcome, line)
            chunk.append(record, line)
        return chunk

    def _tell(self, notice: Notice, line: int) -> None:
        self._reading.tally.add(notice, self._file.name, f"line {line}")
