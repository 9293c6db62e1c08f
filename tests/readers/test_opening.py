import pickle

import pytest
import torch
from torch.utils.data import DataLoader

from converters import MindshardError
from converters.readers import open_shards
from converters.readers.pytorch import ShardDataset, make_loader
from tests.support import SAMPLE, write_foreign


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


def test_a_plain_dataloader_gives_our_loaders_batches(converted):
    result = converted(SAMPLE)
    dataset = pickle.loads(pickle.dumps(ShardDataset(result.folder)))
    expected = torch.tensor([row["labels"] for row in result.rows])
    for loader in (DataLoader(dataset, 5), make_loader(result.folder, 5, drop_last=False)):
        batches = [batch["labels"] for batch in loader]
        assert batches[0].dtype == torch.int64 and torch.equal(torch.cat(batches), expected)


def test_rows_of_unequal_length_need_a_collate_function(tmp_path):
    path = write_foreign(tmp_path / "x.mindrecord", [{"a": [1]}, {"a": [2, 300]}])
    with pytest.raises(MindshardError, match="differ in length"):
        list(make_loader(path, 2))
    assert [batch["a"].tolist() for batch in make_loader(tmp_path, 1)] == [[[1]], [[2, 300]]]
    [rows] = make_loader(path, 2, collate_fn=list)
    assert [row["a"].tolist() for row in rows] == [[1], [2, 300]]
