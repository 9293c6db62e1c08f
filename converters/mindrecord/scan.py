"""Locates a shard's rows from the data file alone, by the length in front of each record."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from converters.core.files.open_files import OpenFiles
from converters.mindrecord.header import LENGTH_BYTES, ShardError, ShardHeader
from converters.mindrecord.index import locate_rows, row_groups
from converters.mindrecord.sizes import OFFSETS, fills_pages


def scan_rows(path: Path, header: ShardHeader) -> NDArray[np.int64]:
    """The table that the shard's index should hold."""
    files = OpenFiles()
    raw, blob = np.zeros((2, header.row_count), np.int64)

    def walk(sizes: NDArray[np.int64], page_id: int, offset: int) -> None:
        for row in range(len(sizes)):
            prefix = files.read(str(path), header.page_start(page_id) + offset, LENGTH_BYTES)
            size = LENGTH_BYTES + int.from_bytes(prefix, "little")
            offset += size
            if offset > header.pages[page_id].page_size:
                raise ShardError(path, f"is damaged: a record runs past the end of page {page_id}.")
            sizes[row] = size

    rows_of = {p.page_type_id: slice(p.start_row_id, p.end_row_id) for p in header.blob_pages}
    for page in header.pages:
        if page.page_type == "BLOB_DATA":
            walk(blob[page.start_row_id : page.end_row_id], page.page_id, 0)
        else:
            for group in page.row_group_ids:
                walk(raw[rows_of[group.id]], page.page_id, group.offset)
    table = locate_rows(header, raw, blob)
    if not fills_pages(header, row_groups(header), table[:, OFFSETS].T):
        raise ShardError(path, "is damaged: its records do not fill their pages.")
    return table
