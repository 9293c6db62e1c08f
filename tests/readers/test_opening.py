import pytest

from converters import MindshardError, convert
from converters.readers import open_shards
from tests.support import SAMPLE


def test_any_path_of_a_moved_output_opens_all_of_it(converted, tmp_path):
    result = converted(SAMPLE, shards=30)  # more than its rows
    expected = converted(SAMPLE).rows
    moved = result.folder.rename(tmp_path / "移动 #1?")
    for path in (moved, moved / "train", moved / "train/part-00007.mindrecord"):
        shards = open_shards(path)
        assert [{k: v.tolist() for k, v in row.items()} for row in shards] == expected
        assert shards[-1]["labels"].tolist() == expected[-1]["labels"]
    with pytest.raises(IndexError):
        shards[24]
    with pytest.raises(MindshardError, match="no split 'test'"):
        open_shards(moved, "test")


def test_a_set_is_not_written_into_the_split_of_another(converted):
    with pytest.raises(MindshardError, match="would be a split of the set"):
        convert(SAMPLE, tokenizer="demo", output=converted(SAMPLE).folder / "train", overwrite=True)
