"""All that a worker needs to encode any chunk."""

import hashlib
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import msgspec

from converters.cleaning.contamination import ForbiddenRuns
from converters.core.notices import Notice
from converters.core.recipe import Source
from converters.core.version import VERSION
from converters.encoding.encoder import Encoder, VocabularyIds
from converters.encoding.mock_encoder import MockEncoder
from converters.encoding.settings import EncodeSettings
from converters.encoding.templates.choice import TemplateSpec
from converters.encoding.text_encoder import TextEncoder
from converters.encoding.vocabularies.spec import TokenizerSpec
from converters.encoding.vocabularies.tokenizer import Tokenizer
from converters.layouts.token_limits import TokenLimits
from converters.sources.forms.reader import RecordReader
from converters.sources.forms.tokenised import TokenRules
from converters.sources.forms.turns import TurnReader
from converters.sources.images import ImageLoader


@dataclass(frozen=True)
class EncodeJob:
    sources: list[Source]
    templates: list[TemplateSpec]  # one for each source
    tokenizer: TokenizerSpec | int  # mock data has none, only the number of its ids
    settings: EncodeSettings
    limits: TokenLimits
    needs_groups: bool
    fast: bool
    turn_reader: type[TurnReader] = TurnReader
    needs_signatures: bool = False
    forbidden: ForbiddenRuns | None = None
    text_options: tuple[str, ...] = ()  # those of the recipe that tokenised records refuse

    @property
    def may_have_images(self) -> bool:
        return not isinstance(self.tokenizer, int) and bool(self.tokenizer.processor_folder)

    def reader(self, source: Source, images: ImageLoader) -> RecordReader:
        reads_pairs = self.settings.objective.reads_pairs
        ids = self.encoders[0].ids
        rules = TokenRules(ids.size, None if ids.pad == ids.eos else ids.pad, self.text_options)
        return RecordReader(
            source, self.turn_reader, images, self.may_have_images, reads_pairs, rules
        )

    @cached_property
    def loaded_tokenizer(self) -> Tokenizer | None:
        if isinstance(self.tokenizer, int):
            return None
        return Tokenizer(self.tokenizer, self.settings.special_ids, self.fast)

    @cached_property
    def encoders(self) -> list[Encoder]:
        """One for each source."""
        if isinstance(self.tokenizer, int):
            return [MockEncoder(self.settings, self.tokenizer)] * len(self.sources)
        assert self.loaded_tokenizer
        encoders: list[Encoder] = []
        for template in self.templates:
            first = self.templates.index(template)
            if first < len(encoders):
                encoders.append(encoders[first])
            else:
                encoders.append(TextEncoder(self.settings, template, self.loaded_tokenizer))
        return encoders

    @property
    def ids(self) -> VocabularyIds:
        """With the control ids of every source's template."""
        controls = frozenset[int]().union(*(encoder.ids.controls for encoder in self.encoders))
        return replace(self.encoders[0].ids, controls=controls)

    @property
    def warnings(self) -> list[Notice]:
        return [warning for encoder in self.encoders for warning in encoder.warnings]

    @cached_property
    def digest(self) -> str:
        """Changes whenever the same input could be encoded differently."""
        plain = replace(self.settings, compiles_templates=False)
        settings = replace(self, fast=False, settings=plain)  # both encoders give the same ids
        described = msgspec.msgpack.encode([VERSION, settings], enc_hook=lambda kind: kind.__name__)
        return hashlib.sha256(described).hexdigest()[:16]

    @contextmanager
    def shared(self, folder: Path, has_workers: bool) -> Iterator[Path]:
        """Workers load the job from this file once, so that tasks stay small."""
        path = folder / f"job-{self.digest}.pickle"
        if has_workers:
            path.write_bytes(pickle.dumps(replace(self)))  # a copy, with nothing loaded
        _shared_here[path] = self
        try:
            yield path
        finally:
            del _shared_here[path]


_shared_here: dict[Path, EncodeJob] = {}  # which forked workers inherit, tokenizer and all


def shared_job(path: Path) -> EncodeJob:
    return _shared_here.get(path) or _load(path)


@lru_cache(1)
def _load(path: Path) -> EncodeJob:
    job: EncodeJob = pickle.loads(path.read_bytes())
    return job
