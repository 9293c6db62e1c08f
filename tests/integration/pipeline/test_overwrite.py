"""The same output name twice."""

import pytest

from converters.core.errors import MindshardError
from tests.pipeline.publish.test_overwrite import NAME, everything, write
from tests.support import tree, write_foreign


@pytest.mark.parametrize(("old", "new"), [(1, 1), (3, 2), (11, 1), (1, 2)])
def test_a_flat_set_replaces_file_writers_and_leaves_its_neighbours(tmp_path, old, new):
    rows = [{"input_ids": [n]} for n in range(11)]
    write_foreign(tmp_path / "set/other.mindrecord", rows, 2)
    neighbours = tree(tmp_path / "set")
    write_foreign(tmp_path / "set" / NAME, rows, old)
    with pytest.raises(MindshardError, match="--overwrite"):
        write(tmp_path / "set", True, shards=new)
    write(tmp_path / "set", True, shards=new, overwrite=True)
    assert tree(tmp_path / "set") == neighbours | tree(write(tmp_path / "once", True, shards=new))


def test_a_folder_does_not_take_the_place_of_file_writers_set(tmp_path):
    write_foreign(tmp_path / NAME / "train/old.mindrecord", [{"input_ids": [1]}])
    before = everything(tmp_path)
    with pytest.raises(MindshardError, match=r"old\.mindrecord was not written by this set"):
        write(tmp_path, False, overwrite=True)
    assert everything(tmp_path) == before
