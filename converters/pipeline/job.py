"""A recipe with its files resolved: what a worker needs to encode any chunk."""

import hashlib
import pickle
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import msgspec

from converters.core.errors import MindshardError
from converters.core.recipe import Recipe
from converters.core.version import VERSION
from converters.encoding.choice import TemplateSpec, choose
from converters.encoding.encoder import Encoder
from converters.encoding.model_files import ModelFiles
from converters.encoding.tokenizer import Tokenizer, TokenizerSpec

_FAST_FROM_BYTES = 16 << 20  # below this, loading fastokens takes longer than it saves
# These act after encoding, so a change to them keeps the finished chunks.
_AFTER_ENCODING = ("target", "shards", "seed", "pack_slots", "writer", "description", "skip_bad")


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    template: TemplateSpec
    tokenizer: TokenizerSpec
    fast: bool

    @cached_property
    def encoder(self) -> Encoder:
        recipe = self.recipe
        overrides = {"bos": recipe.bos_id, "eos": recipe.eos_id, "pad": recipe.pad_id}
        return Encoder(recipe, self.template, Tokenizer(self.tokenizer, overrides, self.fast))

    @cached_property
    def digest(self) -> str:
        """Changes whenever the same input could be encoded differently."""
        settings = msgspec.structs.asdict(self.recipe)
        for name in _AFTER_ENCODING:
            del settings[name]
        described = msgspec.msgpack.encode([VERSION, settings, self.template, self.tokenizer])
        return hashlib.sha256(described).hexdigest()

    def share(self, folder: Path) -> Path:
        """Workers load the job from this file once, so that tasks stay small."""
        path = folder / f"job-{self.digest[:16]}.pickle"
        path.write_bytes(pickle.dumps(Job(self.recipe, self.template, self.tokenizer, self.fast)))
        _shared_here[path] = self
        return path


_shared_here: dict[Path, Job] = {}  # which forked workers inherit, tokenizer and all


def shared_job(path: Path) -> Job:
    return _shared_here.get(path) or _load(path)


def unshare(path: Path) -> None:
    del _shared_here[path]


@lru_cache(1)
def _load(path: Path) -> Job:
    job: Job = pickle.loads(path.read_bytes())
    return job


def prepare_job(recipe: Recipe, model: ModelFiles, base: Path, input_bytes: int) -> Job:
    template, tokenizer = choose(recipe.template, model, base)
    if recipe.compat and (template.name, recipe.train) != ("baichuan2", "answers"):
        raise MindshardError(
            "--compat repeats the faults of MindFormers' Baichuan2 script. "
            "It needs --template baichuan2, and no --train."
        )
    is_large = input_bytes >= _FAST_FROM_BYTES
    fast = recipe.encoder == "fast" or (recipe.encoder == "auto" and is_large)
    return Job(recipe, template, tokenizer, fast)
