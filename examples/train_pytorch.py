"""Trains a tiny Llama for a few steps with transformers, on a GPU if there is one.

mindshard convert examples/chat_zh.jsonl --tokenizer demo --seq-length 128 --output out/demo
python examples/train_pytorch.py out/demo
"""

import argparse
from collections.abc import Iterator
from itertools import count, islice
from typing import Any

import torch
from transformers import LlamaConfig, LlamaForCausalLM

from converters.readers import open_shards
from converters.readers.pytorch import make_loader


def batches(path: str, batch_size: int) -> Iterator[dict[str, Any]]:
    # The view suits every causal target. world_size=1 is MindFormers' order on one card.
    loader = make_loader(
        path,
        batch_size,
        shuffle=True,
        seed=0,
        world_size=1,
        drop_last=False,
        view="transformers",
        trim=True,
    )
    for epoch in count():
        loader.set_epoch(epoch)
        yield from loader


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a tiny Llama on a converted set.")
    parser.add_argument("path", help="an output of mindshard convert")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--batch-size", type=int, default=4)
    arguments = parser.parse_args()
    output = open_shards(arguments.path).output
    if output is None:
        parser.error("this example takes the vocabulary's size from a manifest, and found none")

    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    config = LlamaConfig(
        vocab_size=output.manifest.special_ids.vocab_size,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
    )
    model = LlamaForCausalLM(config).to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)

    stream = islice(batches(arguments.path, arguments.batch_size), arguments.steps)
    for step, batch in enumerate(stream, 1):
        loss = model(**{name: values.to(device) for name, values in batch.items()}).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step} on {device}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
