"""Trains a small next-token model for a few steps in plain MindSpore.

mindshard convert examples/chat_zh.jsonl --tokenizer demo --seq-length 128 --output out/demo
python examples/train_mindspore.py out/demo
"""

import argparse
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, islice
from typing import Any

import mindspore
from mindspore import nn

from converters.readers import open_shards
from converters.readers.mindspore import make_dataset

WIDTH = 64


def batches(path: str, batch_size: int) -> Iterator[list[Any]]:
    """Columns come in the target's order: tokens, labels, then any others."""
    for epoch in count():
        dataset = make_dataset(
            path, batch_size, shuffle=True, seed=0, world_size=1, drop_last=False, epoch=epoch
        )
        yield from dataset.create_tuple_iterator(num_epochs=1)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small model on a converted set.")
    parser.add_argument("path", help="an output of mindshard convert")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--batch-size", type=int, default=4)
    arguments = parser.parse_args()
    output = open_shards(arguments.path).output
    if output is None:
        parser.error("this example takes the vocabulary's size from a manifest, and found none")
    conventions, vocab_size = output.manifest.conventions, output.manifest.special_ids.vocab_size

    with suppress(SystemError):  # with NumPy 2, MindSpore 2.10 fails on its first operation only
        mindspore.Tensor([0.0]).reshape(1, 1)
    mindspore.set_seed(0)
    model = nn.SequentialCell(nn.Embedding(vocab_size, WIDTH), nn.Dense(WIDTH, vocab_size))
    criterion = nn.CrossEntropyLoss(ignore_index=conventions.ignore_label)
    optimizer = nn.Adam(model.trainable_params(), learning_rate=1e-2)

    def loss_of(ids: Any, labels: Any) -> Any:
        if not conventions.labels_shifted:
            ids, labels = ids[:, :-1], labels[:, 1:]
        return criterion(model(ids).reshape(-1, vocab_size), labels.reshape(-1))

    with_gradients = mindspore.value_and_grad(loss_of, None, optimizer.parameters)
    stream = islice(batches(arguments.path, arguments.batch_size), arguments.steps)
    for step, (ids, labels, *_) in enumerate(stream, 1):
        loss, gradients = with_gradients(ids, labels)
        optimizer(gradients)
        print(f"step {step}: loss {loss.asnumpy().item():.4f}")


if __name__ == "__main__":
    main()
