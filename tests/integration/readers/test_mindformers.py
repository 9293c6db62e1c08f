"""The saved YAMLs, loaded by MindFormers itself."""

import pytest
import yaml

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
# MindFormers 2 has no DPO.
GRAPH = [(target, name) for target, name in YAMLS if "pynative" not in name and target != "paired"]
PYNATIVE = [(target, name) for target, name in YAMLS if "pynative" in name]

pytestmark = pytest.mark.usefixtures("mindformers")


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
