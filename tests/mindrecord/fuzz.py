"""Seeded damage to each file of a set. Run as a script, since it caps its own memory.

python -m tests.mindrecord.fuzz PATH ROUNDS [SEED]
"""

import faulthandler
import json
import random
import re
import resource
import sys
import traceback
from collections import Counter
from pathlib import Path

import numpy as np

from converters.checks.verify import verify
from converters.core.errors import MindshardError
from converters.readers import open_shards
from converters.readers.views import Viewer

NUMBERS = [0, 1, -1, 7, 8, 255, 2**31, 2**32 - 1, 2**40, 2**63 - 1, 2**64 - 1]
VALUES = [b"null", b"[]", b"{}", b'""', b'"\\u0000"', b'".."', b'"%s"' % (b"n" * 300), b"1e99"]
JSON_VALUE = re.compile(rb'(?<=[:,\[ ])(-?\d+|"[^"]*"(?!:)|\[[^\[\]]*\]|\{[^{}]*\})')


def mutated(rng, content, text_range):
    """Most of a file is zeros, so aim at what is not."""
    at = int(rng.choice(np.flatnonzero(np.frombuffer(content, np.uint8))))
    kind = rng.randrange(6 if text_range else 4)
    if kind == 0:
        return content[:at]
    if kind >= 4:
        return with_other_json_value(rng, content, *text_range)
    patch = [
        bytes([content[at] ^ 1 << rng.randrange(8)]),
        rng.randbytes(rng.choice([1, 2, 40])),
        (rng.choice(NUMBERS) % 2**64).to_bytes(8, rng.choice(["big", "little"])),
    ][kind - 1]
    return (content[:at] + patch + content[at + len(patch) :])[: len(content)]


def with_other_json_value(rng, content, start, end):
    text = content[start:end]
    match = rng.choice(list(JSON_VALUE.finditer(text)))
    value = rng.choice([b"%d" % rng.choice(NUMBERS), rng.choice(VALUES)])
    text = text[: match.start()] + value + text[match.end() :]
    if start == 0:
        return text
    header = len(text).to_bytes(8, "little") + text
    return header + content[len(header) :]


def read_everything(path):
    shards = open_shards(path)
    list(shards)
    list(shards.batches(np.arange(len(shards)), 1, np.int64))
    if shards.output:
        rows = np.arange(len(shards))
        Viewer(shards, "transformers", True, None).of(rows, shards.batch(rows, np.int64))


def fuzz(path, rounds, seed):
    kinds = ("*.mindrecord*", "*manifest.json", "*.npy")
    files = sorted(file for kind in kinds for file in path.rglob(kind))
    outcomes, finds = Counter(), {}
    for number in range(seed, seed + rounds):
        rng, file = random.Random(number), files[number % len(files)]
        content = file.read_bytes()
        text_range = {".json": (0, len(content)), ".db": None, ".npy": None}.get(
            file.suffix, (8, 8 + int.from_bytes(content[:8], "little"))
        )
        damaged = mutated(rng, content, text_range)
        file.write_bytes(damaged)
        faulthandler.dump_traceback_later(60, exit=True)
        try:
            try:
                read_everything(path)
                outcomes["read"] += 1
            except MindshardError:
                outcomes["refused"] += 1
            result = verify(path)
            if damaged != content and any(path.glob("*.npy")):
                assert str(file) in [fault.file for fault in result.faults], "verify missed it"
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            kind = f"{file.suffix}: {type(error).__name__} in {place.name}"
            finds.setdefault(kind, f"seed {number}: {error}")
        file.write_bytes(content)
    faulthandler.cancel_dump_traceback_later()
    return {"outcomes": outcomes, "finds": finds}


if __name__ == "__main__":
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + (200 << 20),) * 2)
    first_seed = int(sys.argv[3]) if sys.argv[3:] else 0
    print(json.dumps(fuzz(Path(sys.argv[1]).resolve(), int(sys.argv[2]), first_seed), indent=1))
