"""Run by torchrun: trains one model with `Trainer` and one with plain DDP, and saves their logs."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path

import torch
from torch import distributed
from transformers import Trainer, TrainingArguments

from converters.readers.pytorch import ShardDataset
from tests.integration.runs.tiny import tiny_llama

BATCH_SIZE, MICRO_BATCHES, EPOCHS = 2, 2, 4


def with_trainer(rows, scratch):
    """The settings are those of the last table in docs/replay.md."""
    arguments = TrainingArguments(
        scratch,
        average_tokens_across_devices=True,
        per_device_train_batch_size=BATCH_SIZE,
        gradient_accumulation_steps=MICRO_BATCHES,
        num_train_epochs=EPOCHS,
        train_sampling_strategy="sequential",
        optim="adamw_torch",
        adam_beta1=0.9,
        adam_beta2=0.95,
        adam_epsilon=1e-8,
        weight_decay=0.1,
        lr_scheduler_type="cosine",
        learning_rate=3e-3,
        warmup_steps=2,
        max_grad_norm=0.5,
        logging_steps=1,
        use_cpu=True,
        ddp_backend="gloo",
        save_strategy="no",
        disable_tqdm=True,
    )
    trainer = Trainer(tiny_llama(), arguments, train_dataset=rows)
    trainer.train()
    lines = [line for line in trainer.state.log_history if "loss" in line]
    return [(line["loss"], line["grad_norm"], line["learning_rate"]) for line in lines]


def with_ddp(rows):
    model, log = torch.nn.parallel.DistributedDataParallel(tiny_llama()), []
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3, (0.9, 0.95), weight_decay=0)
    sampler = torch.utils.data.DistributedSampler(rows, shuffle=False)
    batches = list(torch.utils.data.DataLoader(rows, BATCH_SIZE, sampler=sampler)) * EPOCHS
    for start in range(0, len(batches), MICRO_BATCHES):
        total = torch.zeros(())
        for number, batch in enumerate(batches[start : start + MICRO_BATCHES], 1):
            with model.no_sync() if number < MICRO_BATCHES else nullcontext():
                loss = model(**batch).loss / MICRO_BATCHES
                loss.backward()
            total += loss.detach()
        distributed.all_reduce(total)
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        log.append((total.item() / distributed.get_world_size(), norm.item(), 3e-3))
        optimizer.step()
        optimizer.zero_grad()
    return log


if __name__ == "__main__":
    rows, output = ShardDataset(sys.argv[1], view="transformers"), Path(sys.argv[2])
    logs = {"token": with_trainer(rows, output.parent / "trainer"), "rank": with_ddp(rows)}
    if distributed.get_rank() == 0:
        output.write_text(json.dumps(logs))
    distributed.destroy_process_group()
