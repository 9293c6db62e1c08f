import inspect
import json

import datasets
import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from mindspore.dataset import MindDataset, config
from transformers import LlamaConfig, LlamaForCausalLM

from converters import MindshardError
from converters.lightning import ShardDataModule
from tests.support import DEMO, SAMPLE, python

pytestmark = pytest.mark.long

QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
        self.llama = LlamaForCausalLM(LlamaConfig(vocab_size=1200, num_hidden_layers=1, **sizes))
        self.seen, self.losses = {"train": [], "validation": [], "test": []}, []

    def training_step(self, batch):
        self.seen["train"].append(batch["input_ids"].tolist())
        self.losses.append(self.llama(**batch).loss)
        return self.losses[-1]

    def validation_step(self, batch):
        self.seen["validation"] += batch["input_ids"].tolist()

    def test_step(self, batch):
        self.seen["test"] += batch["input_ids"].tolist()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.02)


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

    def training_step(self, batch):
        self.seen.append(batch["input_ids"].tolist())
        return self.weight.sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def native(folder, rank, world_size, seed):
    config.set_seed(seed)
    shard = str(folder / "train/part-00000.mindrecord")
    dataset = MindDataset(shard, ["input_ids"], 1, num_shards=world_size, shard_id=rank)
    stream = dataset.batch(4, True).create_tuple_iterator(num_epochs=2, output_numpy=True)
    return [ids.tolist() for _ in range(2) for (ids,) in stream]


def test_fit_and_test_on_a_mapped_dataset_dict(tmp_path):
    def split(numbers):
        return datasets.Dataset.from_list([{"q": f"问{n}", "completion": "答"} for n in numbers])

    data = datasets.DatasetDict(training=split(range(17)), eval=split([20]), testing=split([30]))
    options = {"batch_size": 4, "seed": 3, "pad_to_multiple_of": 8, "tokenizer": "demo"}
    module = ShardDataModule(tmp_path / "out", data, seq_length=64, **options)
    module.map(lambda record: {"prompt": record["q"]}).map(lambda _: {"completion": "好"}, "val")
    model = Model()
    trainer = lightning.Trainer(max_epochs=2, num_sanity_val_steps=0, accelerator="cpu", **QUIET)
    trainer.fit(model, datamodule=module)
    trainer.test(model, datamodule=module, verbose=False)

    expected = native(tmp_path / "out", 0, 1, 3)
    assert model.seen["train"] == [[row[:8] for row in batch] for batch in expected]
    assert model.losses[-1] < model.losses[0]
    assert DEMO.encode("好")[0] in model.seen["validation"][0]
    assert DEMO.encode("答")[0] in model.seen["test"][0]


def test_a_custom_collate_with_workers_over_packed_rows(converted):
    result = converted(SAMPLE, target="packed", max_packs=2, seq_length=64)
    module = ShardDataModule(
        result.folder, shuffle=False, view="stored", collate_fn=list, num_workers=1
    )
    assert [row["labels"].tolist() for [row] in module.train_dataloader()] == [
        row["labels"] for row in result.rows
    ]
    assert module.val_dataloader() == []


DISTRIBUTED = f"""
import json, sys, lightning, torch
from converters.lightning import ShardDataModule

{inspect.getsource(Recorder)}
module = ShardDataModule("out", sys.argv[1], batch_size=4, seed=5, tokenizer="demo", seq_length=64)
options = dict(accelerator="cpu", devices=2, strategy="ddp_fork", logger=False, max_epochs=2)

class Saver(lightning.Callback):
    def on_train_end(self, trainer, model):
        json.dump(model.seen, open("rank%d.json" % trainer.global_rank, "w"))

lightning.Trainer(callbacks=Saver(), **options).fit(Recorder(), datamodule=module)
"""


def test_two_processes_get_mindspores_ranks(tmp_path):
    loopback = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    result = python("-c", DISTRIBUTED, SAMPLE, cwd=tmp_path, env=loopback)
    assert result.returncode == 0, result.stderr
    for rank in (0, 1):
        seen = json.loads((tmp_path / f"rank{rank}.json").read_text())
        assert seen == native(tmp_path / "out", rank, 2, 5)


def test_resuming_from_any_step_gives_the_remaining_batches(converted, tmp_path):
    folder = converted(SAMPLE, limit=14, seq_length=64).folder
    expected = native(folder, 0, 1, 2)

    def fit(checkpoint=None, **options):
        model, module = Recorder(), ShardDataModule(folder, batch_size=4, seed=2)
        trainer = lightning.Trainer(max_epochs=2, accelerator="cpu", **QUIET | options)
        trainer.fit(model, datamodule=module, ckpt_path=checkpoint)
        return model.seen

    saver = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1)
    assert fit(callbacks=[saver], enable_checkpointing=True) == expected
    for step in range(1, 6):
        assert fit(tmp_path / f"step={step}.ckpt") == expected[step:]


def test_other_sizes_resume_only_between_epochs(converted, tmp_path):
    folder = converted(SAMPLE, limit=14, seq_length=64).folder

    def fit(batch_size, checkpoint=None, **options):
        model, module = Recorder(), ShardDataModule(folder, batch_size=batch_size, seed=2)
        trainer = lightning.Trainer(max_epochs=2, accelerator="cpu", **QUIET | options)
        trainer.fit(model, datamodule=module, ckpt_path=checkpoint)
        return model.seen

    saver = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=1, save_top_k=-1)
    at_end = ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)
    fit(1, callbacks=[saver, at_end], enable_checkpointing=True)
    with pytest.raises(MindshardError, match="Lightning keeps its own count"):
        fit(4, tmp_path / "step=2.ckpt")
    for name in "epoch=0", "step=14":
        assert fit(4, tmp_path / f"{name}.ckpt") == native(folder, 0, 1, 2)[3:]


def test_the_validation_split_is_found_wherever_its_loader_finds_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    module = ShardDataModule("~/set", SAMPLE, tokenizer="demo", seq_length=96, validation=3)
    module.prepare_data()
    assert len(module.val_dataloader()) == 3
    (tmp_path / "set/manifest.json").unlink()
    assert len(module.val_dataloader()) == 3
