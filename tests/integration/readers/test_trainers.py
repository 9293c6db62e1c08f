"""The loaders against the data code of both of MindFormers' trainers, given the same YAML."""

import copy
import json

import pytest
import yaml

from converters import MindshardError, convert
from converters.lightning import ShardDataModule
from converters.readers.mindspore import make_dataset
from converters.readers.pytorch import make_loader
from tests.support import chat, invoke, write_jsonl
from tools.mindformers_cpu.graph import graph_epochs
from tools.mindformers_cpu.pynative import pynative_epochs

EPOCHS = 3
SHARDS = [f"part-0000{n}.mindrecord" for n in range(3)]
GRAPH = yaml.safe_load("""
seed: 42
run_mode: finetune
use_parallel: True
trainer: {type: CausalLanguageModelingTrainer, model_name: Llama}
runner_config: {batch_size: 2}
optimizer: {type: AdamW}
lr_schedule: {type: ConstantWarmUpLR, learning_rate: 0.1}
train_dataset:
  data_loader: {type: MindDataset, shuffle: True}
  input_columns: [input_ids, labels]
  drop_remainder: True
  seed: 1234
train_dataset_task: {type: CausalLanguageModelDataset}
parallel_config: {data_parallel: 2}
parallel: {parallel_mode: 1, full_batch: False, dataset_strategy: [[2, 1], [2, 1]]}
model: {model_config: {seq_length: 16}}
""")
PYNATIVE = yaml.safe_load("""
training: {seed: 7, local_batch_size: 2, global_batch_size: 12}
lr_scheduler: {type: ConstantWarmUpLR}
model: {model_type: qwen3, architectures: Qwen3ForCausalLM}
train_dataset:
  dataloader: {type: MindDataset, shuffle: true}
  num_parallel_workers: 1
""")
ABSENT = object()
FULL_BATCH = {"parallel": {"parallel_mode": 1, "full_batch": True}}


pytestmark = pytest.mark.usefixtures("mindformers")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """29 different training rows, which no batch size here divides."""
    work = tmp_path_factory.mktemp("set")
    records = write_jsonl(work / "in.jsonl", [chat(str(n), "好") for n in range(31)])
    convert(records, output=work / "out", tokenizer="demo", seq_length=16, shards=3, validation=2)
    return work / "out"


@pytest.fixture
def job(folder, tmp_path):
    """Writes one of the YAMLs above for the set. A key of `changes` is a path with dots."""

    def write(base, changes=()):
        if base is GRAPH:
            files = {"train_dataset.data_loader.dataset_dir": str(folder / "train")}
        else:
            paths = [str(folder / "train" / name) for name in SHARDS]
            files = {"train_dataset.dataloader.dataset_files": paths}
        content = copy.deepcopy(base)
        for path, value in (files | dict(changes)).items():
            *sections, key = path.split(".")
            place = content
            for section in sections:
                place = place.setdefault(section, {})
            place[key] = value
            if value is ABSENT:
                del place[key]
        (tmp_path / "job.yaml").write_text(yaml.safe_dump(content))
        return tmp_path / "job.yaml"

    return write


def ids(batches):
    return [batch["input_ids"].tolist() for batch in batches]


def epochs_of(loader):
    return [loader.set_epoch(epoch) or ids(loader) for epoch in range(EPOCHS)]


def assert_both_loaders_give(theirs, folder, batch_size, **keywords):
    assert epochs_of(make_loader(folder, batch_size, **keywords)) == theirs
    dataset = make_dataset(folder, batch_size, epochs=EPOCHS, **keywords)
    every_batch = [batch for epoch in theirs for batch in epoch]
    assert ids(dataset.create_dict_iterator(1, output_numpy=True)) == every_batch


@pytest.mark.parametrize(
    ("changes", "card", "batch_size", "keywords"),
    [
        ({}, 1, 2, {"rank": 1}),
        ({"seed": ABSENT, "parallel.full_batch": ABSENT}, 0, 2, {"rank": 0}),
        ({"train_dataset.data_loader.shuffle": False}, 1, 2, {"rank": 1}),
        ({"train_dataset.data_loader.shuffle": ABSENT}, 1, 2, {"rank": 1}),
        ({"train_dataset.drop_remainder": False}, 1, 2, {"rank": 1}),
        (
            {"train_dataset_task.type": "KeyWordGenDataset", "train_dataset.repeat": 1},
            1,
            2,
            {"rank": 1},
        ),
        ({"parallel_config.model_parallel": 2}, 1, 2, {"rank": 0}),
        ({"runner_config.gradient_accumulation_steps": 2}, 1, 4, {"rank": 1}),
        ({"micro_batch_interleave_num": 2}, 1, 4, {"rank": 1}),
        (
            {
                "parallel_config": {"data_parallel": 2, "pipeline_stage": 2, "micro_batch_num": 3},
                "runner_config.gradient_accumulation_steps": 2,
            },
            3,
            6,
            {"rank": 1},
        ),
        (FULL_BATCH, 1, 4, {}),
        (FULL_BATCH | {"runner_config.gradient_accumulation_steps": 3}, 0, 12, {}),
        (FULL_BATCH | {"parallel_config": {"model_parallel": 2}}, 1, 2, {}),
        (FULL_BATCH | {"use_parallel": False}, 0, 2, {}),
        ({"use_parallel": ABSENT, "runner_config.gradient_accumulation_steps": 3}, 0, 2, {}),
        ({"parallel": {"parallel_mode": 0}}, 1, 2, {"rank": 1, "world_size": 2}),
    ],
)
def test_the_graph_trainers_order_comes_from_its_yaml(
    folder, job, changes, card, batch_size, keywords
):
    path = job(GRAPH, changes)
    theirs = [ids(epoch) for epoch in graph_epochs(path, card, EPOCHS)]
    assert_both_loaders_give(theirs, folder, batch_size, train_config=path, **keywords)


def test_micro_batches_end_where_the_last_whole_step_does(folder, job):
    path = job(GRAPH, {"runner_config.gradient_accumulation_steps": 2})
    steps = [ids(epoch) for epoch in graph_epochs(path, 1, EPOCHS)]
    halves = [[half for step in epoch for half in (step[:2], step[2:])] for epoch in steps]
    assert_both_loaders_give(halves, folder, 2, train_config=path, rank=1)
    assert len(make_loader(folder, 2, train_config=path, rank=1)) == 6  # of 15 rows


@pytest.mark.parametrize(
    ("changes", "card", "cards", "ranks"),
    [
        ({}, 0, 1, {}),
        ({}, 2, 3, {"rank": 2, "world_size": 3}),
        (
            {"parallelism": {"tensor_parallel": 2, "sequence_parallel": True}},
            2,
            4,
            {"rank": 1, "world_size": 2},
        ),
        ({"training.seed": ABSENT, "train_dataset.drop_remainder": False}, 0, 1, {}),
        ({"training.seed": 5489}, 1, 2, {"rank": 1, "world_size": 2}),
        ({"train_dataset.dataloader.shuffle": ABSENT}, 1, 2, {"rank": 1, "world_size": 2}),
    ],
)
def test_the_pynative_trainers_order_comes_from_its_yaml(folder, job, changes, card, cards, ranks):
    path = job(PYNATIVE, changes)
    theirs = [ids(epoch) for epoch in pynative_epochs(path, card, cards, EPOCHS)]
    assert_both_loaders_give(theirs, folder, 2, train_config=path, **ranks)


def test_the_pynative_trainer_by_keywords_and_in_lightning(folder, job):
    path = job(PYNATIVE)
    theirs = [ids(epoch) for epoch in pynative_epochs(path, 0, 1, EPOCHS)]
    assert_both_loaders_give(theirs, folder, 2, shuffle=True, seed=7, trainer="pynative")
    assert epochs_of(make_loader(folder, 2, shuffle=True, seed=7))[1] != theirs[1]
    for seed, options in (7, {"trainer": "pynative"}), (0, {"train_config": path}):
        module = ShardDataModule(
            folder, batch_size=2, seed=seed, view="stored", loader_options=options
        )
        assert epochs_of(module.train_dataloader()) == theirs
        assert len(ids(module.val_dataloader())) == 1


LOADER = "train_dataset.data_loader"
PYNATIVE_FILES = "train_dataset.dataloader.dataset_files"


@pytest.mark.parametrize(
    ("base", "changes", "keywords", "reason"),
    [
        (GRAPH, {f"{LOADER}.num_samples": 10}, {}, "num_samples"),
        (GRAPH, {f"{LOADER}.type": "HFDataLoader"}, {}, "with MindDataset"),
        (GRAPH, {f"{LOADER}.num_shards": 4}, {}, "Remove num_shards"),
        (GRAPH, {f"{LOADER}.shuffle": "files"}, {}, "shuffle to True or False"),
        (GRAPH, {f"{LOADER}.dataset_dir": "/data/other.mindrecord"}, {}, "but this set is"),
        (GRAPH, {"train_dataset.repeat": 2}, {}, "repeat joins"),
        (GRAPH, {"train_dataset_task.type": "KeyWordGenDataset"}, {}, "repeat joins"),
        (GRAPH, {"train_dataset.eod_reset": True}, {}, "eod_reset"),
        (GRAPH, {"train_dataset.drop_remainder": None}, {}, "drop_remainder"),
        (GRAPH, {"seed": None}, {}, "seed is empty"),
        (GRAPH, {"parallel.full_batch": True}, {}, "version of MindFormers"),
        (GRAPH, {"parallel.dataset_strategy": ABSENT}, {}, "needs a dataset_strategy"),
        (GRAPH, {"parallel_config.data_parallel": 4}, {}, "with data_parallel, 4"),
        (GRAPH, {"parallel_config.data_parallel": "auto"}, {}, "as a number"),
        (GRAPH, FULL_BATCH, {"world_size": 2}, "every card reads the rows of all ranks"),
        (GRAPH, {"runner_config.batch_size": 3}, {}, "batch size is 2, but .* means 3"),
        (GRAPH, {}, {"seed": 1}, "means seed=42"),
        (GRAPH, {}, {"seed": 0}, "means seed=42"),
        (GRAPH, {}, {"shuffle": False}, "means shuffle=True"),
        (GRAPH, {"train_dataset.drop_remainder": False}, {"drop_last": True}, "drop_last=False"),
        (PYNATIVE, {}, {"trainer": "graph"}, "means trainer='pynative'"),
        (GRAPH, {}, {"world_size": 4}, "means world_size=2"),
        (GRAPH, {}, {"trainer": "pynative"}, "means trainer='graph'"),
        (GRAPH, {}, {"drop_last": False}, "means drop_last=True"),
        (GRAPH, {}, {"rank": None}, "Pass `rank`"),
        (GRAPH, {}, {"split": "validation"}, "order of the train split"),
        (PYNATIVE, {"train_dataset.balance_enabled": True}, {}, "balance_enabled"),
        (PYNATIVE, {"training.seed": 5489}, {}, "no seed at all"),
        (PYNATIVE, {PYNATIVE_FILES: "/data/train"}, {}, "order of the file system"),
        (PYNATIVE, {PYNATIVE_FILES: SHARDS[::-1]}, {}, "but this set is"),
        (PYNATIVE, {PYNATIVE_FILES: SHARDS[0]}, {}, "but this set is"),
    ],
)
def test_an_order_that_cannot_be_followed_is_refused(folder, job, base, changes, keywords, reason):
    for make in make_loader, make_dataset:
        with pytest.raises(MindshardError, match=reason):
            make(folder, 2, train_config=job(base, changes), **{"rank": 0} | keywords)


def test_a_job_that_would_also_read_the_validation_split_is_refused(folder, job):
    with pytest.raises(MindshardError, match="but this set is"):
        make_loader(
            folder, 2, rank=0, train_config=job(GRAPH, {f"{LOADER}.dataset_dir": str(folder)})
        )


@pytest.mark.parametrize(
    ("base", "changes", "flags", "order"),
    [
        (GRAPH, FULL_BATCH, [], {"seed": 42, "world_size": None, "batch_size": 4}),
        (GRAPH, {f"{LOADER}.shuffle": False}, [], {"seed": 42, "world_size": 2, "shuffle": False}),
        (PYNATIVE, {}, ["--world-size", "1"], {"seed": 7, "world_size": 1, "trainer": "pynative"}),
        (PYNATIVE, {}, ["--world-size", "2"], {"seed": 7, "world_size": 2, "trainer": "pynative"}),
    ],
)
def test_parity_takes_the_order_from_the_yaml(folder, job, tmp_path, base, changes, flags, order):
    digest, parity = tmp_path / "digest.json", ["parity", str(folder)]
    flags = [*flags, "--train-config", str(job(base, changes)), "--epochs", "2"]
    for arguments in ([*flags, "--write-digest", str(digest)], ["--check-digest", str(digest)]):
        result = invoke(*parity, *arguments)
        assert result.exit_code == 0, result.output
    usual = {"epochs": 2, "batch_size": 2, "rank_rule": "stride"}
    assert json.loads(digest.read_text())["order"] == usual | order


def test_parity_does_not_guess_the_number_of_cards(folder, job):
    result = invoke("parity", folder, "--train-config", job(PYNATIVE))
    assert result.exit_code == 2 and "Pass --world-size" in result.output
