"""A spread of conversions gives the bytes that the first release gave.

released_bytes.json was recorded with commit aeb2b78, by running this file as a module. Never record
it again to make a test pass: users repeat their manifests, and expect the same shards.
"""

import hashlib
import json
import os
import sys
import tempfile
from pathlib import Path

import pytest

from converters import convert
from tests.support import ROOT, SMOLLM

RECORDED = Path(__file__).with_name("released_bytes.json")
CHAT, TASKS = {"path": "examples/chat_zh.jsonl"}, {"path": "examples/data/instructions.jsonl"}
TEXT = CHAT | {"fields": {"text": "conversations.1.value"}}
MOCK = [{"mock": {"rows": 9}}, {"mock": {"rows": 3}, "into": "test"}]
TARGETS = ["aligned", "aligned-qwen", "shifted", "shifted-mask", "packed", "seq2seq"]
CASES = {
    **{target: {"target": target, "shards": 2} for target in TARGETS},
    **{f"text-{t}": {"sources": [TEXT, TASKS], "target": t, "seq_length": 16} for t in TARGETS[:5]},
    **{f"cut-{how}": {"truncate": how, "seq_length": 24} for how in ("left", "turns", "drop")},
    **{f"train-{what}": {"train": what, "template": "chatml"} for what in ("last", "everything")},
    **{f"random-{t}": {"target": t, "padding": "random", "seed": 3} for t in TARGETS[:3]},
    "sides": {"max_prompt_tokens": 6, "max_answer_tokens": 9, "template": "belle"},
    "seq2seq-cut": {"target": "seq2seq", "seq_length": 8, "target_length": 6, "truncate": "left"},
    "pack-split": {"target": "packed", "pack_split": True, "max_packs": 5, "pack_slots": 3},
    "pack-cap": {"target": "packed", "max_packs": 4},
    "splits": {"sources": [CHAT, CHAT, TASKS], "validation": 0.2, "test": 3, "shuffle": True},
    "dedup": {"sources": [CHAT, CHAT | {"limit": 5, "into": "test"}, CHAT], "dedup": True},
    "mix": {"sources": [CHAT | {"weight": 1}, TASKS | {"weight": 3}], "target": "packed"},
    "compat": {"compat": True, "template": "baichuan2", "seq_length": 8},
    "jinja": {"tokenizer": SMOLLM, "target": "packed", "seq_length": 256},
    "flat": {"flat": True, "shards": 3, "test": 2, "target": "shifted"},
    "mock": {"sources": MOCK, "tokenizer": "numbers:70000", "target": "shifted", "validation": 2},
    **{
        f"recipe-{name}": {"recipe": f"examples/recipes/{name}.yaml"}
        for name in ("belle", "longllama", "nemo-hellaswag", "nemo-squad", "ocrvqa", "qa-t5")
    },
}
WITH_TRANSFORMERS = ["jinja", "recipe-ocrvqa"]  # run in tests/integration/


def hashes(case, folder):
    settings = dict(CASES[case])
    flat = settings.pop("flat", False)
    usual = {"sources": [CHAT], "tokenizer": "demo", "seq_length": 48}
    output = folder / "flat.mindrecord" if flat else folder
    convert(recipe=settings.get("recipe") or usual | settings, output=output, flat=flat)
    # An index has other bytes under another SQLite.
    files = (p for p in sorted(folder.rglob("*")) if p.is_file() and p.suffix != ".db")
    return {
        str(path.relative_to(folder)): hashlib.sha256(content(path, folder)).hexdigest()[:16]
        for path in files
        if "tokenizer" not in path.parent.name
    }


def content(path, folder):
    if not path.name.endswith("manifest.json"):
        return path.read_bytes().replace(bytes(folder), b"OUTPUT")
    # What describes the rows. Later releases may know more keys, and warn of more.
    manifest = json.loads(path.read_bytes())
    counts = [manifest["counts"][key] for key in ("read", "kept", "dropped", "cut", "tokens_cut")]
    described = [manifest[key] for key in ("conventions", "special_ids", "splits")]
    return json.dumps([counts, described]).encode()


@pytest.mark.parametrize("case", [case for case in CASES if case not in WITH_TRANSFORMERS])
def test_the_same_bytes_as_released(case, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert hashes(case, tmp_path / "out") == json.loads(RECORDED.read_bytes())[case]


if __name__ == "__main__":
    os.chdir(ROOT)
    with tempfile.TemporaryDirectory() as scratch:
        json.dump({case: hashes(case, Path(scratch, case)) for case in CASES}, sys.stdout, indent=1)
