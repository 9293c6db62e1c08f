"""Writes the inputs of the Arm checks, and lists their conversions."""

import json
import os
import random
import sys
from pathlib import Path

import pyarrow
import pyarrow.parquet

from tools.compat.arm.conversions import LIST
from tools.compat.cases import INPUTS
from tools.compat.expected import example_texts, write_small_model

SOURCES, RECORDS_EACH = 9, 250  # from eight numbers on, NumPy adds in another order
# Latin, combining marks, Cyrillic, Devanagari, kana, Han, Hangul, full-width forms and emoji.
# Their bytes are over 127, where a C `char` is negative on x86 and positive on Arm.
SCRIPTS = [
    (0x20, 0x7E), (0xA1, 0x17F), (0x300, 0x36F), (0x410, 0x44F), (0x905, 0x939), (0x3041, 0x3096),
    (0x4E00, 0x9FA5), (0xAC00, 0xD7A3), (0xFF01, 0xFF5E), (0x1F600, 0x1F64F),
]  # fmt: skip


def text(rng: random.Random, sentences: list[str], most: int) -> str:
    words = rng.choices(sentences, k=rng.randint(1, most))
    for first, last in rng.choices(SCRIPTS, k=2):
        words.append("".join(chr(rng.randint(first, last)) for _ in range(rng.randint(1, 6))))
    rng.shuffle(words)
    return "".join(word + rng.choice(["", " ", "  ", "\n"]) for word in words).strip()


def write_source(number: int, sentences: list[str]) -> Path:
    """Each has answers of another length. Every fifth record is an earlier one with an addition."""
    rng, records = random.Random(number), list[dict[str, str]]()
    for place in range(RECORDS_EACH):
        question, answer = text(rng, sentences, 2), text(rng, sentences, 1 + number // 2)
        if place % 5 == 4:  # some pass the threshold of --dedup-near, and some do not
            question, answer = rng.choice(records).values()
            answer += rng.choice(sentences)[: rng.randint(1, 25)]
        records.append({"instruction": question, "output": answer})
    path = INPUTS / f"part-{number}.jsonl"
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path.with_suffix(".parquet"))
    return path


def main(checkout: Path) -> None:
    INPUTS.mkdir()
    sentences = example_texts(checkout)
    paths = [write_source(number, sentences) for number in range(SOURCES)]
    sources = [{"path": path.name, "weight": 1 / (3 + n) ** 0.5} for n, path in enumerate(paths)]
    (INPUTS / "mix.yaml").write_text(json.dumps({"sources": sources}))

    if assets := os.environ.get("MINDSHARD_ASSETS"):
        pieces, pipeline = f"{assets}/tokenizers/baichuan2", f"{assets}/tokenizers/qwen3"
    else:
        pieces, pipeline = "demo", write_small_model(sentences)
        print("not run: Baichuan2, Qwen3 and tiktoken, which need MINDSHARD_ASSETS")

    def converting(tokenizer: str, *more: str, suffix: str = "jsonl") -> list[str]:
        return [f"{INPUTS}/part-*.{suffix}", "--tokenizer", tokenizer, "--seq-length", "512", *more]

    mix = ["--recipe", f"{INPUTS}/mix.yaml", "--tokenizer", pieces, "--seq-length", "512"]
    mix += ["--target", "packed", "--pack", "balanced", "--dedup-near", "--validation", "0.05"]
    conversions = {
        "sentencepiece": converting(pieces, "--shuffle", "--padding", "random"),
        "parquet": converting("demo", suffix="parquet"),
        "tokenizers": converting(pipeline, "--target", "packed", "--encoder", "reference"),
        "fastokens": converting(pipeline, "--target", "packed", "--encoder", "fast"),
        "mix-by-tokens": [*mix, "--mix-by", "tokens", "--max-repeats", "2"],
        "mix-by-trained": [*mix, "--mix-by", "trained-tokens"],
    }
    if assets:
        conversions["tiktoken"] = converting(f"{assets}/tokenizers/qwen-tiktoken")
    LIST.write_text(json.dumps(conversions))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
