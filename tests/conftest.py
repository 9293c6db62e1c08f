import functools
import gc
import itertools
import json
import os
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import pytest

from converters import convert
from converters.encoding.vocabularies import tokenizer, tokenizer_json
from converters.readers import open_shards
from tests.support import DEMO_MODEL, write_jsonl

REAL_VOCABULARY_BYTES = 1 << 20

# Tests run side by side, and their models are tiny: more threads would only wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# MindSpore's threads spin while they wait for the next operation. This runs it without them.
os.environ.setdefault("MS_DEV_HOST_BLOCKING_RUN", "1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Long files start first, so that neither worker is left to finish one alone.

    Under `--dist loadgroup`, only one worker loads the real vocabularies.
    """
    items.sort(key=lambda item: not item.get_closest_marker("long"))
    for item in items:
        group = "assets" if "assets" in item.fixturenames else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_collection_finish():
    gc.collect()
    gc.freeze()  # or every full collection walks all that the frameworks imported


@pytest.fixture(scope="session", autouse=True)
def shared_vocabularies():
    """The demo and the real ones load once in this process. Those that tests make load anew."""
    load, demo = tokenizer.load_vocabulary, DEMO_MODEL.read_bytes()
    place_for = functools.lru_cache(12)(lambda *key: [])

    def load_once(spec, fast):
        if len(spec.data) < REAL_VOCABULARY_BYTES and spec.data != demo:
            return load(spec, fast)
        place = place_for(msgspec.msgpack.encode(replace(spec, name="")), fast)
        if not place:
            place.append(load(spec, fast))
        return place[0]

    def once_if_real(library_load):
        cached = functools.lru_cache(8)(library_load)
        return lambda data: (library_load if len(data) < REAL_VOCABULARY_BYTES else cached)(data)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tokenizer, "load_vocabulary", load_once)
        for name in ("load_reference", "load_fastokens"):
            patch.setattr(tokenizer_json, name, once_if_real(getattr(tokenizer_json, name)))
        yield


@pytest.fixture(scope="session")
def assets():
    folder = os.environ.get("MINDSHARD_ASSETS")
    if not folder:
        pytest.skip("needs real corpora and vocabularies: set MINDSHARD_ASSETS")
    return Path(folder)


@pytest.fixture
def converted(tmp_path):
    """Converts records, or a file, with the demo tokenizer unless told otherwise."""
    numbers = itertools.count()

    def run(data, **settings):
        number = next(numbers)
        if isinstance(data, list):
            data = write_jsonl(tmp_path / f"in{number}.jsonl", data)
        folder = tmp_path / f"out{number}"
        settings = {"tokenizer": "demo", "seq_length": 256} | settings
        return Converted(folder, convert(data, output=folder, **settings))

    return run


@dataclass
class Converted:
    folder: Path
    manifest: object

    @property
    def rows(self):
        return [{k: np.asarray(v).tolist() for k, v in r.items()} for r in open_shards(self.folder)]

    @property
    def samples(self):
        """Ids and labels without padding, for aligned rows of one sample each."""
        lengths = np.load(self.folder / "train.samples.npy")["length"]
        pairs = zip(self.rows, lengths, strict=True)
        return [(row["input_ids"][:n], row["labels"][:n]) for row, n in pairs]

    @property
    def rejects(self):
        lines = (self.folder / "rejects.jsonl").read_bytes().splitlines()
        return [json.loads(line) for line in lines]
