import pickle

import pytest
import torch
from torch.utils.data import DataLoader

from converters import MindshardError, convert
from converters.readers import open_shards
from converters.readers.pytorch import ShardDataset, make_loader
from tests.support import SAMPLE, write_foreign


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


def test_a_split_is_never_stood_in_for_by_another(converted, tmp_path):
    foreign = write_foreign(tmp_path / "x.mindrecord", [{"a": [1]}])
    with pytest.raises(MindshardError, match="no split 'test'"):
        open_shards(foreign, "test")
    with pytest.raises(MindshardError, match="not 'test'"):
        ShardDataset(open_shards(converted(SAMPLE, test=2).folder), "test")
    flat = tmp_path / "flat.mindrecord"
    convert(SAMPLE, tokenizer="demo", seq_length=128, test=2, output=flat, flat=True)
    assert [len(open_shards(flat, split)) for split in ("train", "test")] == [22, 2]


def test_rows_trimmed_one_by_one_collate_as_a_trimmed_batch(converted):
    folder, options = converted(SAMPLE, pad_id=7).folder, {"view": "transformers", "trim": True}
    dataset = ShardDataset(folder, **options)
    batch = dataset.collate([dataset[row] for row in range(4)])
    torch.testing.assert_close(batch, next(iter(make_loader(folder, 4, **options))))


def test_a_loader_without_a_whole_batch_says_so(converted):
    with pytest.warns(UserWarning, match="24 rows a rank do not fill one batch of 32"):
        make_loader(converted(SAMPLE).folder, 32)
