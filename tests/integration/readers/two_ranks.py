"""A script: two processes read a set through each training library, and save what they saw.

It forks after its imports, which take longer than all the rest.
"""

import json
import os
import runpy
import sys
import warnings
from functools import partial
from pathlib import Path

import torch
from accelerate import Accelerator, DataLoaderConfiguration
from lightning import Fabric
from torch.utils.data import DataLoader
from transformers import LlamaForCausalLM, Trainer  # noqa: F401

from converters import MindshardError
from converters.readers import ShardSampler
from converters.readers.pytorch import ShardDataset, make_loader
from tests.support import ROOT

FOLDER = sys.argv[1]


def example(name, *arguments):
    """The ids that the example's model was given."""
    seen = []

    def record(module, inputs):
        if isinstance(module, torch.nn.Embedding):
            seen.append(inputs[0].tolist())

    sys.argv = [name, FOLDER, "--steps", "12", *arguments]
    with torch.nn.modules.module.register_module_forward_pre_hook(record):
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
    return seen


def read(loader):
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "The loader was made before")
            return [batch["input_ids"].tolist() for batch in loader]
    except (MindshardError, UserWarning) as error:
        return str(error)


def own_loader():
    dataset = ShardDataset(FOLDER)
    return DataLoader(dataset, 4, sampler=ShardSampler(dataset, 4))


def following_the_yaml():
    yield from make_loader(FOLDER, 1, train_config=Path(FOLDER, "mindformers.yaml"))


def run(rank):
    ranks = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}
    os.environ.update({name: str(value) for name, value in ranks.items()})
    shuffled = partial(make_loader, FOLDER, 4, shuffle=True)
    early = shuffled()
    accelerator = Accelerator(cpu=True)
    fabric = Fabric(accelerator="cpu", devices=2, strategy="ddp")
    fabric.launch()
    seen = {
        "prepared": read(accelerator.prepare(shuffled())),
        "prepared, own loader": read(accelerator.prepare(own_loader())),
        "prepared, one rank": read(accelerator.prepare(shuffled(world_size=1))),
        "prepared, made early": read(accelerator.prepare(early)),
        "made early": read(early),
        "fabric": read(fabric.setup_dataloaders(shuffled())),
        "fabric, own loader": read(fabric.setup_dataloaders(own_loader())),
        "fabric, made early": read(fabric.setup_dataloaders(early)),
        "fabric, resumed": read(fabric.setup_dataloaders(shuffled(epoch=1, start_step=1))),
        "one card's YAML": read(following_the_yaml()),
        "accelerate example": example("train_accelerate.py"),
        "trainer example": example("train_trainer.py", "--output", "model"),
        "trainer example, resumed": example(
            "train_trainer.py", "--output", "again", "--resume", "model/checkpoint-5"
        ),
    }
    if rank == 0:  # the only one that reads; it is refused before it waits for the other
        config = DataLoaderConfiguration(dispatch_batches=True)
        dispatcher = Accelerator(cpu=True, dataloader_config=config)
        seen["dispatched"] = read(dispatcher.prepare(shuffled()))
    Path(f"rank{rank}.json").write_text(json.dumps(seen))
    torch.distributed.barrier()


if __name__ == "__main__":
    torch.multiprocessing.start_processes(run, nprocs=2, start_method="fork")
