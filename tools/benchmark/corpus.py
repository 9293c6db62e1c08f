"""Splices real sentences into conversations of BELLE's shape, so that no message repeats."""

import json
import random
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_SENTENCE = re.compile(r"[^。！？\n]+[。！？\n]*")


def conversations(corpora: Path, count: int) -> Iterator[dict[str, Any]]:
    """Each borrows its turns, and their lengths, from a record of the real BELLE sample."""
    models = json.loads((corpora / "belle/belle_chat_ramdon_first1k.json").read_bytes())
    lines = [line for path in sorted(corpora.glob("dialog/*.jsonl")) for line in path.open("rb")]
    texts = [
        turn["value"] for r in (*models, *map(json.loads, lines)) for turn in r["conversations"]
    ]
    sentences = sorted({sentence for text in texts for sentence in _SENTENCE.findall(text)})
    rng = random.Random(0)

    def spliced(length: int) -> str:
        text: str = rng.choice(sentences)[: max(2, length // 2)]
        while len(text.encode()) < length:
            text += rng.choice(sentences)
        return text.encode()[: max(length, 30)].decode(errors="ignore")

    seen: set[int] = set()

    def fresh(length: int) -> str:
        while hash(text := spliced(length)) in seen:
            length += 1
        seen.add(hash(text))
        return text

    for number in range(count):
        turns = [
            {"from": turn["from"], "value": fresh(len(turn["value"].encode()))}
            for turn in rng.choice(models)["conversations"]
        ]
        yield {"id": str(number), "conversations": turns}


def main(corpora: str, output: str, count: str) -> None:
    records = conversations(Path(corpora), int(count))
    with open(output, "w", encoding="utf-8") as file:
        if output.endswith(".jsonl"):
            file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
        else:
            json.dump(list(records), file, ensure_ascii=False, indent=4)


if __name__ == "__main__":
    main(*sys.argv[1:])
