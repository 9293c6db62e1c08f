"""A loop of one's own that takes the steps of a MindFormers job, on one GPU or with DDP.

python examples/train_like_job.py out/qwen out/qwen/train.yaml ./Qwen3-8B
torchrun --nproc-per-node 2 examples/train_like_job.py out/qwen out/qwen/train.yaml ./Qwen3-8B
"""

import argparse
import json
import os
import sys
from dataclasses import replace

import torch
from torch import distributed
from transformers import AutoModelForCausalLM

from converters import MindshardError
from converters.runs import make_optimizer, read_job


def main() -> None:
    parser = argparse.ArgumentParser(description="Train as a MindFormers job would.")
    parser.add_argument("path", help="an output of mindshard convert")
    parser.add_argument("train_config", help="the job's YAML")
    parser.add_argument("model", help="a Hugging Face model folder")
    parser.add_argument("--steps", type=int, help="fewer than the job has")
    arguments = parser.parse_args()
    if not os.path.isfile(os.path.join(arguments.model, "config.json")):
        sys.exit(f"{arguments.model}: has no config.json. Name a Hugging Face model folder.")

    rank, world_size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    device = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"
    job = read_job(arguments.path, arguments.train_config)
    for limit in job.limits if rank == 0 else ():
        print(f"Warning: {limit}", file=sys.stderr)
    model = AutoModelForCausalLM.from_pretrained(arguments.model).float().to(device).train()
    optimizer = make_optimizer(model, job)
    if world_size > 1:
        distributed.init_process_group("gloo" if device == "cpu" else "nccl")
        model = torch.nn.parallel.DistributedDataParallel(model)

    for step in range(1, (arguments.steps or job.total_steps) + 1):
        loss = torch.zeros((), device=device)
        for stored in job.batches(step, rank, world_size):
            batch = stored.to(device)
            logits = model(**batch.inputs).logits
            batch.loss(logits).backward()  # type: ignore[no-untyped-call]
            # Some jobs log another loss than that of their gradient, such as rank 0's alone.
            loss += replace(batch, weights=batch.shares).loss(logits.detach())
        optimizer.step()
        optimizer.zero_grad()
        if world_size > 1:
            distributed.all_reduce(loss)
        if rank == 0:  # as `mindshard compare-logs` reads it
            figures = {"loss": loss.item(), "grad_norm": optimizer.grad_norm}
            print(json.dumps({"step": step, **figures, "lr": job.learning_rate(step)}), flush=True)


if __name__ == "__main__":
    try:
        main()
    except MindshardError as error:
        sys.exit(str(error))
