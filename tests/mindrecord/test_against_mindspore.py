"""Seeded random tables, written by one side and read by the other."""

import json

import numpy as np
import pytest

from converters.mindrecord.header import ColumnType
from converters.mindrecord.padded import PaddedColumn, join_records
from converters.mindrecord.reader import ShardSet, members_of
from converters.mindrecord.records import joined, parse_blobs


@pytest.mark.parametrize("length", [1, 4, 7, 9])
@pytest.mark.parametrize(("fill", "high"), [(0, 99), (-100, 30_000), (0, 99_999), (151_643, 99)])
def test_every_head_length_of_a_padded_row(length, fill, high):
    column, heads = PaddedColumn(length, fill, -100, high), np.arange(length + 1)
    values = np.resize([high, -100, 3], length)
    sizes = column.cell_sizes(heads)
    data = join_records([column.cells(values, heads * 0, heads)], [sizes])
    ends = (sizes + 8).cumsum()
    records = [data[end - size - 8 : end] for end, size in zip(ends, sizes, strict=True)]
    expected = [[*values[:head], *[fill] * (length - head)] for head in heads]
    for rows in (slice(None), slice(1, None), slice(None, 0, -1), slice(-1, None)):
        decoded = parse_blobs(
            {"x": ColumnType("int32", (-1,))}, *joined(records[rows]), has_widths=True
        )
        assert decoded["x"][:].tolist() == expected[rows]


def test_golden_files(assets):
    folder = assets / "golden/mindrecord"
    cases = json.loads((folder / "expected.json").read_text())["cases"]
    assert len(cases) == 9
    for case in cases.values():
        shards = ShardSet(members_of(folder / case["files"][-1]))
        found = [
            {k: v.hex() if isinstance(v, bytes) else np.asarray(v).tolist() for k, v in row.items()}
            for row in shards
        ]
        assert found == case["rows"]
