"""The seconds of a few training steps, in `replay` and in a plain transformers loop.

Each side prints those of the later steps: the first also sets up the optimiser.
"""

import json
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

MODEL, BATCH_SIZE, STEPS = "HuggingFaceTB/SmolLM2-135M-Instruct", 2, 5
JOB = f"""
use_parallel: False
runner_config: {{batch_size: {BATCH_SIZE}, epochs: 1}}
optimizer: {{type: AdamW, weight_decay: 0.1}}
lr_schedule: {{type: ConstantWarmUpLR, learning_rate: 1.e-5, warmup_steps: 0}}
train_dataset: {{data_loader: {{type: MindDataset}}}}
model:
  model_config: {{type: LlamaConfig, seq_length: 512, param_init_type: float32}}
"""


def documents(corpus: Path) -> str:
    """The first conversations as plain texts, in JSON Lines."""
    with corpus.open("rb") as lines:
        dialogues = [json.loads(line)["conversations"] for line in islice(lines, 100)]
    texts = ("\n".join(turn["value"] for turn in turns) for turns in dialogues)
    return "".join(json.dumps({"text": text}) + "\n" for text in texts)


def ours(folder: str) -> Iterator[Any]:
    from converters.runs import read_job
    from converters.runs.replaying import models, processes, training

    model = models.load_model(MODEL, None)
    models.train_without_dropout(model)
    with processes.this_process("cpu") as process:
        job = read_job(folder, f"{folder}/train.yaml")
        yield from training.Training(model, process, "float32", True).steps(job, STEPS)


def plain(folder: str) -> Iterator[Any]:
    """With batches trimmed to their longest row, and the fused optimiser that `Trainer` takes."""
    import torch
    from transformers import AutoModelForCausalLM

    from converters.readers.pytorch import make_loader

    model = AutoModelForCausalLM.from_pretrained(MODEL).float().train()
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, weight_decay=0.1, fused=True)
    config = f"{folder}/train.yaml"
    loader = make_loader(folder, BATCH_SIZE, train_config=config, view="transformers", trim=True)
    for batch in islice(loader, STEPS):
        loss = model(**batch, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        yield loss.item()


if __name__ == "__main__":
    ends = [time.perf_counter() for _ in globals()[sys.argv[1]](sys.argv[2])]
    print(ends[-1] - ends[0])
