"""Splits, dedup, mixing, limits, padding, capped packing and mock data."""

import json
from collections import Counter

import pytest

from converters.checks.parity.compare import check_parity
from converters.readers import open_shards
from converters.readers.pytorch import ShardDataset
from tests.pipeline.plan.test_selection import numbered
from tests.support import invoke


@pytest.mark.parametrize("target", ["aligned", "aligned-qwen", "shifted"])
def test_random_padding_moves_each_sample_whole(converted, target):
    records = numbered(range(60))
    plain = converted(records, seq_length=12).samples
    result = converted(records, seq_length=12, target=target, padding="random")
    leads = set()
    for (ids, labels), row in zip(
        plain, ShardDataset(result.folder, view="transformers"), strict=False
    ):
        lead = int(row["attention_mask"].argmax())
        rest = 13 - lead - len(ids)
        leads.add((lead == 0, rest == 0))
        assert row["input_ids"].tolist() == [0] * lead + ids + [0] * rest
        assert row["attention_mask"].tolist() == [0] * lead + [1] * len(ids) + [0] * rest
        assert row["labels"].tolist()[1:] == [-100] * lead + labels[1:] + [-100] * rest
    assert leads == {(True, False), (False, False), (False, True)}
    assert result.rows == converted(records, seq_length=12, target=target, padding="random").rows


def test_mock_data(tmp_path):
    sizes = ["--rows", 5, "--validation", 3, "--test", 2, "--seq-length", 6, "--vocab-size", 70_000]
    result = invoke("mock", "--output", tmp_path / "m", "--causal-mask", *sizes, "--json")
    splits = {
        name: list(open_shards(tmp_path / "m", name))
        for name in json.loads(result.stdout)["splits"]
    }
    assert [len(rows) for rows in splits.values()] == [5, 3, 2]
    rows = [row for rows in splits.values() for row in rows]
    assert max(Counter(row["input_ids"].tobytes() for row in rows).values()) == 1
    for row in rows:
        assert row["labels"][:-1].tolist() == row["input_ids"][1:].tolist()
        assert 0 < row["labels"].min() <= row["labels"].max() < 70_000
        assert (row["loss_mask"].tolist(), row["position_ids"].tolist()) == ([1] * 6, [*range(6)])
        assert row["attention_mask"].tolist() == [
            [[int(k > q) for k in range(6)] for q in range(6)]
        ]
    assert check_parity(tmp_path / "m").difference is None
