"""CSV and TSV. Every line is a record, a part of one, or is shown as skipped."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import islice, tee

from converters.core.errors import MalformedRecord
from converters.core.notices import Notice, remark, warning
from converters.sources.containers.chunks import Parsed
from converters.sources.containers.reading import Reading
from converters.sources.containers.table_header import (
    TableHeader,
    later_header,
    show_lines_above,
    stand_in_header,
)
from converters.sources.containers.table_quoting import (
    TableRow,
    judge,
    needs_quoting,
    quotes_are_text,
)
from converters.sources.containers.text import BLOCK_BYTES, TextFile

_ID_COLUMN = re.compile(r"(id|idx|index|号|^)\s*$", re.IGNORECASE)
_NO_ROW_NAMES = "write the table with row.names = FALSE, or start the header with a separator"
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
_ROW_NAMES = warning(
    "row_names",
    "Read {count} row{s} with one cell more than the header, and the last one empty: {places}.",
    f"If the first cell is a row name, as R writes it, all columns have moved: {_NO_ROW_NAMES}. "
    "If not, end the header with a separator.",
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
    file: TextFile, header: TableHeader, top: list[str], lines: Iterable[str], reading: Reading
) -> Iterator[Parsed]:
    """`top` holds the first of `lines`."""
    show_lines_above(file, header, top, reading)
    dialect, is_trusted = header.dialect, top[header.line - 1].startswith('"')
    header = stand_in_header(header, top, reading) or header
    if len(header.folded_names) < len(header.names):
        raise file.error(header.line, "two columns have the same name. Rename one.")
    if not is_trusted and quotes_are_text(header, top[header.line :]):
        reading.tally.add(_QUOTES_ARE_TEXT, file.name)
        dialect, is_trusted = dialect | {"quoting": csv.QUOTE_NONE}, True
    to_parse, as_written = tee(islice(lines, header.line, None))
    parser = csv.reader(to_parse, strict=True, **dialect)
    table, start, done, size = _TableRecords(file.name, reading, is_trusted), header.line + 1, 0, 0
    try:
        for cells in parser:
            row = TableRow(
                header, start + done, [*islice(as_written, parser.line_num - done)], cells
            )
            if not any(map(str.strip, cells)):
                reading.tally.add(_EMPTY_ROWS, file.name, f"line {row.line}")
            elif new_header := later_header(file, header, row.line, cells, reading):
                header = new_header
            else:
                table.add(row)
            done, size = parser.line_num, size + sum(map(len, row.lines))
            if size >= BLOCK_BYTES // 2:
                yield table.take_chunk()
                size = 0
    except csv.Error as error:
        yield table.take_chunk()
        raise file.error(
            start + done,
            f"broken quoting ({error}). A cell that holds a quote must be wrapped in quotes, "
            "with its own quotes doubled; spreadsheets save it so.",
        ) from error
    yield table.take_chunk()


def _starts_with_row_name(row: TableRow) -> bool:
    """R gives row names no header cell. Other writers merely end each row with a separator."""
    if len(row.cells) != len(row.header.cells) + 1:
        return False
    numbered = row.cells[: 2 if _ID_COLUMN.search(row.header.cells[0]) else 1]
    return all(map(str.isdecimal, numbered)) or row.lines[-1].rstrip().endswith('""')


class _TableRecords:
    """Gathers a chunk's rows, since each is judged by the others."""

    def __init__(self, name: str, reading: Reading, is_trusted: bool) -> None:
        self._name, self._reading, self._is_trusted = name, reading, is_trusted
        self._rows: list[tuple[TableRow, dict[str, str] | MalformedRecord]] = []
        self._writer_quotes = False
        self._unnamed_seen: set[tuple[int, Notice]] = set()

    def add(self, row: TableRow) -> None:
        self._writer_quotes = self._writer_quotes or self._is_trusted or needs_quoting(row)
        self._rows.append((row, self._record(row)))

    def _record(self, row: TableRow) -> dict[str, str] | MalformedRecord:
        cells, names, width = row.cells, row.header.cells, row.header.width
        has_name = _starts_with_row_name(row)
        if "".join(cells[width:]).strip():
            return MalformedRecord(
                f"the row has {len(cells)} cells, but the header names {width}. "
                "Wrap text that holds the separator in quotes"
                + f". If the first cell is a row name, as R writes it, {_NO_ROW_NAMES}"
                * has_name
            )
        if has_name:
            self._reading.tally.add(_ROW_NAMES, self._name, f"line {row.line}")
        record = {name: cell for name, cell in zip(names, cells, strict=False) if name.strip()}
        if len(cells) < width and self._reading.knows(list(record)):  # else it is malformed
            self._reading.tally.add(_SHORT_ROWS, self._name, f"line {row.line}")
        for column in row.header.unnamed:
            if cell := "".join(cells[column : column + 1]).strip():
                notice = _ROW_NUMBERS if cell.isdecimal() else _UNNAMED
                if (column, notice) not in self._unnamed_seen:
                    self._unnamed_seen.add((column, notice))
                    self._reading.tally.add(notice, self._name, f"column {column + 1}")
        return record

    def take_chunk(self) -> Parsed:
        rows, self._rows, chunk = self._rows, [], Parsed([], [])
        spaced = len({row.line for row, _ in rows for cell in row.cells[1:] if cell[:1] == " "})
        is_usual = spaced > max(1, len(rows) / 2)  # some formats start every answer with a space
        for row, record in rows:
            found = self._is_trusted or judge(row, self._writer_quotes, is_usual, self._reading)
            if isinstance(found, MalformedRecord):
                for number, text in enumerate(row.lines, row.line):  # so that each lost row counts
                    if text.strip():
                        chunk.append(found, number)
                continue
            if isinstance(found, Notice):
                self._reading.tally.add(found, self._name, f"line {row.line}")
            chunk.append(record, row.line)
        return chunk
