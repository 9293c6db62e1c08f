"""The rows of each step, against the datasets of both trainers and MindSpore's own slices."""

import numpy as np
import pytest

from converters.readers import open_shards
from converters.readers.steps import read_step_rows
from tests.jobs import LEGACY, PYNATIVE, converted_for, on_ranks
from tests.support import chat
from tools import mindformers_cpu
from tools.mindformers_cpu.graph import built_trainer
from tools.mindformers_cpu.pynative import pynative_steps

RECORDS = [chat(str(n), "好") for n in range(29)]  # no batch size here divides that


@pytest.fixture(scope="module", autouse=True)
def started(mindformers):
    import mindspore

    mindformers_cpu.start(mindspore.PYNATIVE_MODE, use_legacy=True)


def our_steps(folder, config, **settings):
    """By step, micro-batch, rank and row."""
    shards = open_shards(folder)
    rows, ids = read_step_rows(shards, config, **settings), [row["input_ids"] for row in shards]
    steps = range(1, rows.batching.total_steps + 1)
    return [[np.array(ids)[part].tolist() for part in rows.of(step)] for step in steps]


def sliced(batch, *counts):
    from mindspore import Tensor
    from mindspore.nn.wrap.cell_wrapper import _MicroBatch

    if not counts:
        return [batch.tolist()]
    parts = (_MicroBatch(counts[0])(n, Tensor(batch))[0].asnumpy() for n in range(counts[0]))
    return [rows for part in parts for rows in sliced(part, *counts[1:])]


def graph_steps(config, card):
    """By step, micro-batch and row."""
    from mindformers.trainer.utils import check_runner_config

    trainer, _ = built_trainer(config, card)
    job, dataset = trainer.config, trainer.train_dataset
    runner, epochs = job.runner_config, job.runner_config.epochs
    check_runner_config(job, dataset)
    counts = runner.gradient_accumulation_steps, job.parallel_config.micro_batch_num
    batches = dataset.create_dict_iterator(num_epochs=epochs, output_numpy=True)
    steps = [
        sliced(batch["input_ids"], *counts, job.micro_batch_interleave_num)
        for _ in range(epochs)
        for batch in batches
    ]
    return steps[: runner.epochs * runner.sink_size]


PIPELINE = {"parallel_config": {"data_parallel": 2, "pipeline_stage": 2, "micro_batch_num": 3}}


@pytest.mark.parametrize(
    ("changes", "cards"),
    [
        ({"runner_config.gradient_accumulation_steps": 2}, [0]),
        ({"micro_batch_interleave_num": 2, "runner_config.sink_size": 4}, [0]),
        (on_ranks(3, 2), [0, 1, 2]),
        (on_ranks(2, 2) | {"parallel_config.model_parallel": 2}, [0, 2]),
        (on_ranks(2, 2) | PIPELINE, [0, 1]),
        (on_ranks(2, 2) | {"micro_batch_interleave_num": 2}, [0, 1]),
        (on_ranks(2, 2) | {"parallel.parallel_mode": 0}, [0, 1]),
    ],
    ids=["one card", "interleaved", "ranks", "tensor", "pipeline", "both slices", "mode 0"],
)
def test_each_rank_of_the_graph_trainer(tmp_path, changes, cards):
    folder, config = converted_for(tmp_path, LEGACY, changes, RECORDS, shards=2)
    ours = our_steps(folder, config)
    assert len(ours[0][0]) == len(cards)
    for rank, card in enumerate(cards):
        assert [[part[rank] for part in step] for step in ours] == graph_steps(config, card)


@pytest.mark.parametrize("changes", [{}, PIPELINE], ids=["accumulation", "pipeline"])
def test_a_full_batch(tmp_path, changes):
    changes = on_ranks(2, 2, full_batch=True) | changes
    folder, config = converted_for(tmp_path, LEGACY, changes, RECORDS)
    ours = [[first + second for first, second in step] for step in our_steps(folder, config)]
    assert ours == graph_steps(config, card=1)


@pytest.mark.parametrize(("cards", "drops"), [(1, True), (2, True), (2, False)])
def test_the_pynative_trainers_steps_run_on_across_an_epochs_end(tmp_path, cards, drops):
    changes = {
        "training": {"seed": 7, "steps": 9, "local_batch_size": 2, "global_batch_size": 12},
        "train_dataset.drop_remainder": drops,
        "train_dataset.num_parallel_workers": 1,
        "model.model_type": "qwen3",
        "model.architectures": "Qwen3ForCausalLM",
    }
    folder, config = converted_for(tmp_path, PYNATIVE, changes, RECORDS)
    ours = our_steps(folder, config, ranks=cards)
    for card in range(cards):
        steps = pynative_steps(config, card, cards)
        theirs = [[part["input_ids"].tolist() for part in step] for step in steps]
        assert [[part[card] for part in step] for step in ours] == theirs
