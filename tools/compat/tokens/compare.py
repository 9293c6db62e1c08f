"""Holds `diff` against a plain comparison by record, and converts each tool's tokens."""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import datasets

from converters.readers import open_shards
from tools.compat.tokens.records import (
    ASSETS,
    BELLE,
    LENGTH,
    LLAMA_FACTORY_SETS,
    RECORDS,
    SHORT_LENGTH,
    THEIRS,
)

Tokens = tuple[list[int], list[int]]  # ids and labels
COUNTS = ("same", "other_mask", "other_tokens", "only_in_a", "only_in_b")
OURS = Path("ours")


@dataclass(frozen=True)
class TokenCase:
    theirs: str  # a folder in THEIRS
    model: str
    source: tuple[str, ...]  # these and `options` are arguments of `mindshard convert`
    options: tuple[str, ...] = ()
    length: int = LENGTH


def cases() -> Iterator[TokenCase]:
    info = str(RECORDS / "dataset_info.json")
    entries = "--dataset-info", info, "--dataset", ",".join(LLAMA_FACTORY_SETS)
    messages = (str(RECORDS / "messages.json"),)
    template = "--template", str(files("trl") / "chat_templates/qwen3_training.jinja")
    for model in ("qwen2.5", "qwen3"):
        factory = TokenCase(f"llamafactory-{model}", model, entries)
        assistant = TokenCase(f"trl-{model}-assistant", model, messages)
        completion = TokenCase(f"trl-{model}-completion", model, messages, ("--train", "last"))
        for case in (factory, assistant, completion):
            yield case
            yield replace(case, theirs=f"{case.theirs}-packed")
            yield replace(case, theirs=f"{case.theirs}-cut", length=SHORT_LENGTH)
        yield replace(factory, theirs=f"{factory.theirs}-neat")
        if model == "qwen3":
            yield from (replace(case, options=template) for case in (factory, assistant))
    if (THEIRS / "belle").exists():
        yield TokenCase("belle", "baichuan2", (str(BELLE), "--template", "baichuan2"), length=513)


def mindshard(*arguments: str | Path) -> Any:
    command = [sys.executable, "-m", "converters", *map(str, arguments), "--json"]
    result = subprocess.run(command, capture_output=True, text=True)
    if not result.stdout:
        sys.exit(f"{result.stderr}\nFailed: {' '.join(command)}")
    return json.loads(result.stdout)


@cache
def converted(model: str, length: int, *arguments: str) -> Path:
    """As aligned rows, which need no undoing."""
    output = OURS / str(converted.cache_info().currsize)
    settings = "--target", "aligned", "--seq-length", str(length - 1), "--workers", "1"
    tokenizer = ASSETS / "tokenizers" / model
    mindshard("convert", *arguments, *settings, "--tokenizer", tokenizer, "--output", output)
    return output


def our_samples(folder: Path) -> dict[int, Tokens]:
    """By the record's place among all the inputs."""
    shards = open_shards(folder)
    assert shards.output and shards.samples is not None
    sizes = [len(json.loads(Path(i.name).read_bytes())) for i in shards.output.manifest.inputs]
    return {
        sum(sizes[:file]) + record - 1: tokens_of(shards[row], length)
        for row, _, length, file, record in shards.samples.tolist()
    }


def tokens_of(row: Any, length: int) -> Tokens:
    """Nothing predicts the first token, so its label is left out."""
    return [*map(int, row["input_ids"][:length])], [*map(int, row["labels"][1:length])]


def their_samples(name: str) -> dict[int, Tokens]:
    """Packed rows hold the samples of the dataset that is not packed."""
    if name == "belle":
        shards = open_shards(THEIRS / name)
        rows = (shards[number] for number in range(len(shards)))
        return dict(
            enumerate(tokens_of(row, row["input_ids"].nonzero()[0][-1] + 1) for row in rows)
        )
    saved = datasets.load_from_disk(THEIRS / name.removesuffix("-packed").removesuffix("-neat"))
    records = json.loads((RECORDS / "messages.json").read_bytes())
    if name.startswith("llamafactory"):
        saved, kept = (
            saved["train"],
            [n for n, r in enumerate(records) if alternates(r["messages"])],
        )
    elif name.endswith("-cut"):  # TRL drops what has no trained token left
        whole = their_samples(name.removesuffix("-cut"))
        kept = [n for n, (_, labels) in whole.items() if max(labels[: SHORT_LENGTH - 1]) >= 0]
    else:
        kept = list(range(len(records)))
    samples = (tokens_of(row, LENGTH) for row in saved.select_columns(["input_ids", "labels"]))
    return dict(zip(kept, samples, strict=True))


def alternates(messages: list[dict[str, Any]]) -> bool:
    return all((turn["role"] == "assistant") == n % 2 for n, turn in enumerate(messages))


def plain_counts(a: dict[int, Tokens], b: dict[int, Tokens]) -> dict[str, int]:
    counts = Counter(only_in_a=len(a.keys() - b.keys()), only_in_b=len(b.keys() - a.keys()))
    for n in a.keys() & b.keys():
        counts[
            "same" if a[n] == b[n] else "other_mask" if a[n][0] == b[n][0] else "other_tokens"
        ] += 1
    return {name: counts[name] for name in COUNTS}


def count_far_apart(a: dict[int, Tokens], b: dict[int, Tokens]) -> int:
    """Records of which the two sides share less than two thirds, as after unlike cuts."""
    pairs = (SequenceMatcher(None, a[n][0], b[n][0], autojunk=False) for n in a.keys() & b.keys())
    return sum(pair.ratio() < 2 / 3 for pair in pairs)


def judge_diff(case: TokenCase) -> bool:
    ours = converted(case.model, case.length, *case.source, *case.options)
    found = mindshard("diff", ours, THEIRS / case.theirs)
    counts = {name: found[name] for name in COUNTS}
    a, b = our_samples(ours), their_samples(case.theirs)
    expected = plain_counts(a, b)
    unpaired = expected["other_tokens"] - counts["other_tokens"]
    if 0 < unpaired <= count_far_apart(a, b):  # diff knows no record numbers
        expected["other_tokens"] -= unpaired
        expected["only_in_a"] += unpaired
        expected["only_in_b"] += unpaired
    title = " ".join([case.theirs, *(Path(option).name for option in case.options)])
    if counts != expected:
        print(f"{title}: diff counts {counts}, and not {expected}.", file=sys.stderr)
        return False
    print(f"ok: {title}: {', '.join(f'{n:,} {name}' for name, n in counts.items() if n)}")
    if unpaired:
        print(f"ok:   diff has not paired {unpaired}, which share little with their partners")
    for difference in found["differences"][:5]:
        print(f"ok:   {difference['samples']:>5,} {difference['kind']}")
    return True


def judge_conversion(case: TokenCase) -> None:
    folder = converted(case.model, LENGTH, str(THEIRS / case.theirs), "--form", "tokenised")
    shards = open_shards(folder)
    assert shards.samples is not None
    ours = [tokens_of(shards[row], length) for row, _, length, *_ in shards.samples.tolist()]
    if sorted(ours) != sorted(their_samples(case.theirs).values()):
        sys.exit(f"Converting {case.theirs} changes its samples.")
    print(f"ok: converting {case.theirs} keeps its {len(ours):,} samples as they are")


def main() -> None:
    results = [judge_diff(case) for case in cases()]
    for case in {case.theirs: case for case in cases() if case.theirs != "belle"}.values():
        judge_conversion(case)
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
