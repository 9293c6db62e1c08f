"""The saved YAMLs, loaded by MindFormers itself."""

import pytest
import yaml
from mindspore import dataset as mindspore_dataset

from converters import convert
from converters.readers.pytorch import make_loader
from tests.support import ROOT, SAMPLE
from tools import mindformers_cpu

SEED, BATCH_SIZE = 11, 2
YAMLS = [
    (path.stem, name)
    for path in sorted((ROOT / "schemas").glob("*.yaml"))
    for name in yaml.safe_load(path.read_text()).get("trainers", {})
]
GRAPH = [(target, name) for target, name in YAMLS if "pynative" not in name]
PYNATIVE = [(target, name) for target, name in YAMLS if "pynative" in name]


@pytest.fixture(scope="module", autouse=True)
def mindformers(tmp_path_factory):
    """Its dataset class changes MindSpore's global settings, so they are put back."""
    config = mindspore_dataset.config
    names = ("seed", "prefetch_size", "num_parallel_workers")
    before = {name: getattr(config, f"get_{name}")() for name in names}
    mindformers_cpu.prepare(tmp_path_factory.mktemp("mindformers"))
    yield
    for name, value in before.items():
        getattr(config, f"set_{name}")(value)


def assert_gives_our_batches(dataset, path, columns):
    theirs = dataset.create_tuple_iterator(num_epochs=2, output_numpy=True)
    loader = make_loader(path, BATCH_SIZE, shuffle=True, seed=SEED, world_size=1)
    epochs = []
    for epoch in range(2):
        loader.set_epoch(epoch)
        epochs.append([[column.tolist() for column in batch] for batch in theirs])
        assert epochs[-1] == [[batch[name].tolist() for name in columns] for batch in loader]
    assert epochs[0] != epochs[1]


@pytest.mark.parametrize(("target", "name"), GRAPH)
def test_graph_trainer_reads_our_batches(converted, target, name):
    folder = converted(SAMPLE, target=target, seq_length=96, seed=SEED, shards=3).folder
    config = yaml.safe_load((folder / name).read_text())
    dataset = mindformers_cpu.dataset(config, BATCH_SIZE)
    assert_gives_our_batches(dataset, folder, config["train_dataset"]["input_columns"])


@pytest.mark.parametrize(
    ("name", "shards"), [("belle.mindrecord", 1), ("belle.mindrecord", 12), ("belle.bin", 2)]
)
def test_graph_trainer_reads_a_flat_set_and_not_its_neighbour(tmp_path, name, shards):
    settings = {"tokenizer": "demo", "seq_length": 96, "seed": SEED, "flat": True}
    convert(SAMPLE, output=tmp_path / "other.mindrecord", **settings)
    manifest = convert(SAMPLE, output=tmp_path / name, shards=shards, **settings)
    config = yaml.safe_load((tmp_path / f"{name}.mindformers.yaml").read_text())
    first = tmp_path / manifest.splits["train"].shards[0]
    dataset = mindformers_cpu.dataset(config, BATCH_SIZE)
    assert_gives_our_batches(dataset, first, ["input_ids", "labels"])


@pytest.mark.parametrize(("target", "name"), PYNATIVE)
def test_pynative_trainer_finds_the_files_in_order(converted, target, name):
    from mindformers.dataset.dataloader.utils import _get_mindrecord_files

    folder = converted(SAMPLE, target=target, seq_length=96, seed=SEED, shards=3).folder
    config = yaml.safe_load((folder / name).read_text())
    loader = config["train_dataset"]["dataloader"]
    files = _get_mindrecord_files(loader["dataset_files"])
    assert files == [str(folder / f"train/part-0000{n}.mindrecord") for n in range(3)]

    # The trainer itself needs hyper_parallel. This is the MindDataset that it would open.
    mindspore_dataset.config.set_seed(config["training"]["seed"])
    rows = mindspore_dataset.MindDataset(
        files, loader["column_names"], 1, loader["shuffle"], num_shards=1, shard_id=0
    )
    dataset = rows.batch(BATCH_SIZE, drop_remainder=True)
    assert_gives_our_batches(dataset, folder, loader["column_names"])
