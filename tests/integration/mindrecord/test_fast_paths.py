"""The reader's short cuts give MindSpore's rows, and step aside where they do not apply."""

import errno
import gc
import os
from itertools import combinations

import numpy as np
import pytest

from converters.core.errors import MindshardError
from converters.mindrecord import index, mapped, reader, sizes
from converters.mindrecord.header import read_header
from converters.mindrecord.reader import ShardSet, unstacked
from converters.readers import open_shards
from converters.readers.pytorch import make_loader
from tests.mindrecord import sets
from tests.mindrecord import test_fast_paths as quick
from tests.mindrecord.sets import execute, mindspore_rows, plain

ours = quick.ours  # a fixture


@pytest.fixture
def foreign(tmp_path, monkeypatch):
    """Several row groups, each of several blocks."""
    monkeypatch.setattr(index, "ROWS_PER_SELECT", 37)
    path = sets.write_with_file_writer(tmp_path / "x.mindrecord", sets.table(400))
    assert len(index.row_groups(read_header(path))) > 1
    return path


def reorder(path):
    database = index.index_path(path)
    execute(database, "CREATE TABLE OLD AS SELECT * FROM INDEXES")
    execute(database, "DELETE FROM INDEXES")
    execute(database, "INSERT INTO INDEXES SELECT * FROM OLD ORDER BY ROW_ID * 7919 % 401")


def rows_of(batches):
    return plain(row for _, batch in batches for row in unstacked(batch))


def test_an_index_in_any_order(foreign, monkeypatch):
    expected = mindspore_rows(foreign)
    with monkeypatch.context() as patch:
        patch.delattr(sizes, "_read_in_any_order")
        assert plain(ShardSet([foreign])) == expected
    reorder(foreign)
    assert plain(ShardSet([foreign])) == expected


@pytest.mark.parametrize("is_reordered", [False, True])
def test_any_wrong_value_in_an_index_is_refused(foreign, is_reordered):
    if is_reordered:
        reorder(foreign)
    path = index.index_path(foreign)
    sound, group = path.read_bytes(), index.row_groups(read_header(foreign))[0]
    for column in index.INDEX_COLUMNS:
        for row in (0, 37, group.end - 1, group.end, 399):
            for change in (1, -1, 2**32):
                path.write_bytes(sound)
                execute(
                    path,
                    f"UPDATE OR REPLACE INDEXES SET {column} = {column} + {change} "
                    f"WHERE ROW_ID = {row}",
                )
                with pytest.raises(MindshardError, match=r"x\.mindrecord\.db: (disagrees|lists)"):
                    ShardSet([foreign])


@pytest.mark.parametrize("size", [1, 7, 32, 50])
def test_shuffled_batches_are_mindspores_rows(ours, size, monkeypatch):
    monkeypatch.setattr(reader, "_ROWS_AT_ONCE", 128)
    expected, shards = mindspore_rows(ours), open_shards(ours.parent)
    order = np.random.default_rng(size).permutation(len(shards))
    batches = list(shards.batches(order, size, np.int64))
    assert [rows.tolist() for rows, _ in batches] == [
        order[start : start + size].tolist() for start in range(0, len(order), size)
    ]
    assert rows_of(batches) == [expected[row] for row in order]


def test_batches_share_no_memory(ours):
    batches = list(make_loader(ours.parent, 16, shuffle=True))
    arrays = [values.numpy() for batch in batches for values in batch.values()]
    assert not any(np.shares_memory(*pair) for pair in combinations(arrays, 2))


def refuse(*_, **__):
    raise OSError(errno.ENOSYS, "not here")


def test_short_shuffled_rows_take_no_read_of_their_own(ours, monkeypatch):
    expected, shards = mindspore_rows(ours), open_shards(ours.parent)
    order = np.random.default_rng(0).permutation(len(shards))
    monkeypatch.setattr(shards, "stored_records", refuse)
    gc.collect()
    descriptors = len(os.listdir("/proc/self/fd"))
    assert rows_of(shards.batches(order, 32)) == [expected[row] for row in order]
    assert len(os.listdir("/proc/self/fd")) <= descriptors


@pytest.mark.parametrize(
    "obstacle",
    [
        (os, "memfd_create", refuse),
        (os, "pwritev", refuse),
        (os, "pwritev", lambda *_: 100),
        (mapped.mmap, "mmap", refuse),
        (mapped, "most_open", lambda: 2),
        (mapped, "_MOST_MAPPED", 0),
        (reader, "_ROWS_AT_ONCE", 2000),  # more than one call takes
    ],
)
def test_maps_step_aside(ours, obstacle, monkeypatch):
    expected, shards = mindspore_rows(ours), open_shards(ours.parent)
    order = np.random.default_rng(0).integers(len(shards), size=1100)
    monkeypatch.setattr(*obstacle)
    assert rows_of(shards.batches(order, 32)) == [expected[row] for row in order]


def test_shuffled_ragged_rows_of_every_type(foreign):
    expected, order = mindspore_rows(foreign), np.random.default_rng(0).permutation(400)
    assert rows_of(ShardSet([foreign]).batches(order, 1)) == [expected[row] for row in order]
