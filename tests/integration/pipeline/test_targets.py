"""Layouts, truncation, plain text and packing, against rows built by hand."""

from collections import Counter

import numpy as np
import pytest
import yaml

from converters.checks.parity.compare import check_parity
from tests.pipeline.test_targets import BARE, IGNORE, example, padded, unpack
from tests.support import SMOLLM, chat

PAIRS = [("问" * (1 + n % 3), "答" * n) for n in range(1, 20)]
RECORDS = [chat(*pair) for pair in PAIRS]


@pytest.mark.parametrize("writer", ["builtin", "mindspore"])
@pytest.mark.parametrize("target", ["aligned", "aligned-qwen", "shifted"])
def test_unpacked_layouts(converted, target, writer):
    result = converted(
        RECORDS, template=BARE, target=target, seq_length=13, pad_id=300, shards=4, writer=writer
    )
    for pair, row in zip(PAIRS, result.rows, strict=True):
        real, real_labels = example(*pair)
        ids, labels = padded(real, 14, 300), padded(real_labels, 14, IGNORE)
        mask = padded([1] * len(real), 14, 0)
        assert (
            row
            == {
                "aligned": {"input_ids": ids, "labels": labels},
                "aligned-qwen": {"input_ids": ids, "target_ids": labels, "attention_mask": mask},
                "shifted": {
                    "input_ids": ids[:-1],
                    "labels": labels[1:],
                    "loss_mask": [int(label != IGNORE) for label in labels[1:]],
                    "position_ids": list(range(13)),
                },
            }[target]
        )
    trained = sum(label != IGNORE for pair in PAIRS for label in example(*pair)[1][:14])
    assert result.manifest.splits["train"].trained_tokens == trained
    assert check_parity(result.folder).difference is None


@pytest.mark.parametrize("slots", [3, 128])
def test_packing_loses_nothing_and_crosses_no_boundary(converted, slots):
    settings = {"template": BARE, "target": "packed", "seq_length": 20, "pack_slots": slots}
    result = converted(RECORDS * 3, shards=2, **settings)
    cut = [[values[:21] for values in example(*pair)] for pair in PAIRS * 3]
    expected = Counter((tuple(ids[:-1]), tuple(labels[1:])) for ids, labels in cut)
    assert Counter(sample for row in result.rows for sample in unpack(row)) == expected
    for row in result.rows:
        assert (len(row["actual_seq_len"]), row["actual_seq_len"][-1]) == (slots, 20)
        assert row["loss_mask"] == [int(label != IGNORE) for label in row["labels"]]
    for entry in np.load(result.folder / "train.samples.npy"):
        stored = result.rows[entry["row"]]["input_ids"][entry["start"] :][: entry["length"]]
        assert stored == cut[entry["record"] - 1][0][:-1]
    reseeded = converted(RECORDS * 3, seed=1, **settings).rows
    assert reseeded != result.rows and sorted(map(str, reseeded)) == sorted(map(str, result.rows))
    assert check_parity(result.folder).difference is None


def test_the_yaml_names_a_safe_pad_when_pad_is_eos(converted):
    result = converted([chat("q", "a", "q", "b")], tokenizer=SMOLLM)
    [(ids, labels)], special = result.samples, result.manifest.special_ids
    config = yaml.safe_load((result.folder / "mindformers.yaml").read_text())
    assert special.pad == special.eos and labels.count(special.eos) == 2
    assert config["model"]["model_config"]["pad_token_id"] not in ids
