"""Accelerate, Trainer and Fabric get MindSpore's batches or an error, and never lose rows."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from accelerate.data_loader import prepare_data_loader
from torch.utils.data import DataLoader

from converters import MindshardError, convert
from converters.readers import ShardSampler
from converters.readers.pytorch import make_loader
from tests.integration.readers.test_distributed import mindspore_epochs
from tests.support import LOOPBACK_ONLY, SAMPLE

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("set") / "out"
    convert(SAMPLE, output=folder, tokenizer="demo", seq_length=64)
    return folder


@pytest.fixture(scope="module")
def job(folder, tmp_path_factory):
    work = tmp_path_factory.mktemp("job")
    command = [*LOOPBACK_ONLY, sys.executable, Path(__file__).with_name("two_ranks.py"), folder]
    loopback = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500", "GLOO_SOCKET_IFNAME": "lo"}
    env = os.environ | loopback
    result = subprocess.run(command, cwd=work, env=env, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    ranks = [json.loads((work / f"rank{rank}.json").read_text()) for rank in (0, 1)]
    return ranks, result.stdout


def native(folder, rank, world_size, epochs):
    shard = folder / "train/part-00000.mindrecord"
    by_epoch = mindspore_epochs(shard, rank, world_size, seed=0, batch_size=4, epochs=epochs)
    return [batch for epoch in by_epoch for batch in epoch]


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("prepared", "Accelerate would divide them again"),
        ("prepared, own loader", "Accelerate would divide them again"),
        ("fabric, own loader", "Lightning would divide them again"),
        ("made early", "each reads all rows"),
        ("fabric, made early", "each reads all rows"),
        ("fabric, resumed", "set back to 0"),
        ("one card's YAML", "2 processes run, but the training YAML means world_size=1"),
    ],
)
def test_what_would_lose_or_repeat_rows_is_refused(job, case, reason):
    for seen in job[0]:
        assert reason in seen[case]


def test_dispatching_one_ranks_batches_is_refused(job):
    assert "Accelerate would divide them again" in job[0][0]["dispatched"]


@pytest.mark.parametrize("case", ["prepared, one rank", "prepared, made early"])
def test_accelerate_may_divide_the_rows_of_a_single_rank(job, folder, case):
    whole = native(folder, 0, 1, epochs=1)
    assert [seen[case] for seen in job[0]] == [whole[0::2], whole[1::2]]


def test_the_examples_and_fabric_get_mindspores_batches(job, folder):
    for rank, seen in enumerate(job[0]):
        expected = native(folder, rank, 2, epochs=4)
        assert seen["fabric"] == expected[:3]
        assert seen["accelerate example"] == seen["trainer example"] == expected
        assert seen["trainer example, resumed"] == expected[5:]  # within the second epoch


@pytest.mark.parametrize("line", [r"step \d+: loss (\S+)", r"'loss': '?([\d.]+)"])
def test_the_examples_learn(job, line):
    losses = [float(loss) for loss in re.findall(line, job[1])]
    assert losses[11] < losses[0] - 0.3


def test_accelerate_on_one_process_cannot_undo_a_resume(folder):
    prepared = prepare_data_loader(make_loader(folder, 4, shuffle=True, epoch=2))
    with pytest.raises(MindshardError, match="resume in epoch 2"):
        next(iter(prepared))
    prepared = prepare_data_loader(make_loader(folder, 4, shuffle=True, world_size=1, epoch=2))
    prepared.set_epoch(2)
    assert [batch["input_ids"].tolist() for batch in prepared] == native(folder, 0, 1, 3)[12:]


def test_no_state_is_given_where_rows_were_drawn_ahead(folder):
    ours, sampler = make_loader(folder, 4), ShardSampler(24, 4)
    workers = DataLoader(range(24), 4, sampler=sampler, num_workers=1)
    for loader, stateful in (prepare_data_loader(ours), ours), (workers, sampler):
        next(iter(loader))
        with pytest.raises(MindshardError, match="drawn rows ahead"):
            stateful.state_dict()
