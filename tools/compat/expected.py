"""Writes the inputs of `make compat`, and their rows by SentencePiece and transformers alone."""

import json
import os
import random
import sys
from pathlib import Path
from typing import Any

import datasets
import numpy as np
from sentencepiece import SentencePieceProcessor
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoTokenizer, PreTrainedTokenizerFast

from tools.compat.cases import INPUTS, Case, save_cases

LENGTH = 1024
LARGE_BYTES = 17 << 20
IGNORE = -100
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TRAINING_YAML = f"""\
seed: 42
use_legacy: False
train_dataset: &train_dataset
  data_loader: {{type: HFDataLoader, shuffle: False}}
  drop_remainder: True
  num_parallel_workers: 1
train_dataset_task: {{type: CausalLanguageModelDataset, dataset_config: *train_dataset}}
model:
  model_config: {{seq_length: {LENGTH}}}
"""

Dialogue = list[dict[str, str]]
Sample = tuple[list[int], list[int]]  # ids, and a label at the place of each


def example_texts(checkout: Path) -> list[str]:
    records = map(json.loads, (checkout / "examples/chat_zh.jsonl").read_bytes().splitlines())
    return [turn["value"].strip() for record in records for turn in record["conversations"]]


def write_dialogues(path: Path, texts: list[str], least_bytes: int) -> list[Dialogue]:
    rng, dialogues = random.Random(0), list[Dialogue]()
    with path.open("wb") as file:
        while file.tell() < least_bytes:
            question, answer = (" ".join(rng.choices(texts, k=3)) for _ in range(2))
            dialogue = [
                {"role": "user", "content": f"{len(dialogues)}. {question}"},
                {"role": "assistant", "content": answer},
            ]
            file.write(json.dumps({"messages": dialogue}, ensure_ascii=False).encode() + b"\n")
            dialogues.append(dialogue)
    return dialogues


def write_small_model(texts: list[str]) -> str:
    """For users without Qwen3's files. It has GPT-2's pipeline, for which fastokens is used too."""
    folder, bpe = INPUTS / "model", ByteLevelBPETokenizer()
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    bpe.train_from_iterator(texts, vocab_size=1000, special_tokens=special, show_progress=False)
    PreTrainedTokenizerFast(
        tokenizer_object=bpe, pad_token=special[0], eos_token=special[2], chat_template=CHATML
    ).save_pretrained(folder)
    return str(folder)


def baichuan_samples(model: Path, dialogues: list[Dialogue]) -> list[Sample]:
    """As Baichuan2's fine-tuning script makes them: the label at the user's marker is EOS."""
    processor = SentencePieceProcessor(model_proto=model.read_bytes())
    user, assistant, eos, samples = 195, 196, 2, []
    for dialogue in dialogues:
        question, answer = (processor.encode(message["content"]) for message in dialogue)
        ids = [user, *question, assistant, *answer, eos]
        samples.append((ids, [eos, *[IGNORE] * (len(question) + 1), *answer, eos]))
    return samples


def chat_samples(tokenizer: Any, dialogues: list[Dialogue]) -> list[Sample]:
    """What follows the generation prompt is trained, up to and with the stop."""
    wholes = tokenizer.apply_chat_template(dialogues, return_dict=False)
    prompts = tokenizer.apply_chat_template(
        [dialogue[:-1] for dialogue in dialogues], add_generation_prompt=True, return_dict=False
    )
    samples = []
    for ids, prompt in zip(wholes, prompts, strict=True):
        start, end = len(prompt), ids.index(tokenizer.eos_token_id, len(prompt)) + 1
        samples.append((ids, [IGNORE] * start + ids[start:end] + [IGNORE] * (len(ids) - end)))
    return samples


def save_rows(name: str, samples: list[Sample], pad: int, shifted: bool) -> str:
    ids = np.full((len(samples), LENGTH + 1), pad, np.int32)
    labels = np.full_like(ids, IGNORE)
    for row, (own_ids, own_labels) in enumerate(samples):
        ids[row, : len(own_ids)], labels[row, : len(own_ids)] = own_ids, own_labels
    if shifted:
        ids, labels = ids[:, :-1], labels[:, 1:]
    np.savez(INPUTS / name, input_ids=ids, labels=labels)
    return f"{name}.npz"


def case(name: str, title: str, data: str, model: object, expected: str, *more: str) -> Case:
    arguments = [str(INPUTS / data), "--tokenizer", str(model), "--seq-length", str(LENGTH), *more]
    return Case(name, title, arguments, expected)


def main(checkout: Path) -> None:
    INPUTS.mkdir()
    texts = example_texts(checkout)
    small = write_dialogues(INPUTS / "small.jsonl", texts, 100_000)
    large = write_dialogues(INPUTS / "large.jsonl", texts, LARGE_BYTES)
    table = datasets.Dataset.from_list([{"messages": dialogue} for dialogue in small])
    table.to_parquet(INPUTS / "small.parquet")
    (INPUTS / "finetune.yaml").write_text(TRAINING_YAML)

    samples = baichuan_samples(checkout / "tokenizers/demo/tokenizer.model", small)
    pieces = save_rows("pieces", samples, pad=0, shifted=False)
    assets = os.environ.get("MINDSHARD_ASSETS")
    model = f"{assets}/tokenizers/qwen3" if assets else write_small_model(texts)
    name = "Qwen3" if assets else "A small tokenizer.json"
    tokenizer = AutoTokenizer.from_pretrained(model)
    pad = tokenizer.pad_token_id
    chat = save_rows("chat", chat_samples(tokenizer, small), pad, shifted=True)
    many = save_rows("many", chat_samples(tokenizer, large), pad, shifted=True)
    shifted = ("--target", "shifted")
    job = ("--train-config", str(INPUTS / "finetune.yaml"))
    cases = [
        case("pieces", "SentencePiece", "small.jsonl", "demo", pieces),
        case("parquet", "Parquet input", "small.parquet", "demo", pieces),
        case("saved", "datasets input", "saved", "demo", pieces),
        case("job", f"{name} with --train-config", "small.jsonl", model, chat, *job),
        case("large", f"{name} on {LARGE_BYTES >> 20} MiB", "large.jsonl", model, many, *shifted),
    ]
    if assets:  # Qwen 2.5 has the ranks and the format of Qwen 1, but another system text
        judge = AutoTokenizer.from_pretrained(f"{assets}/tokenizers/qwen2.5")
        system = {"role": "system", "content": "You are a helpful assistant."}
        samples = chat_samples(judge, [[system, *dialogue] for dialogue in small])
        ranks = save_rows("ranks", samples, judge.pad_token_id, shifted=False)
        folder = f"{assets}/tokenizers/qwen-tiktoken"
        cases.append(case("ranks", "tiktoken", "small.jsonl", folder, ranks))
    else:
        print("not run: Qwen3 and tiktoken, which need MINDSHARD_ASSETS")
    save_cases(cases)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
