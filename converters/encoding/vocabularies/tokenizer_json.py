"""A `tokenizer.json` pipeline, encoded by `tokenizers` or, where proven equal, `fastokens`."""

from functools import cached_property
from typing import Any

import msgspec

from converters.core.arrays import IntVector, TokenIds
from converters.core.extras import needs_extra, needs_release
from converters.encoding.vocabularies.base import (
    AddedToken,
    Vocabulary,
    flattened,
    metaspace_piece,
)
from converters.encoding.vocabularies.failures import panics_as_faults, refuse_endless_blanks
from converters.encoding.vocabularies.fast_encoder import FastEncoder, is_proven, load_fastokens

# Byte-level BPE writes each byte as a visible character: itself if it is one, else 256, 257, ...
_VISIBLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_INVISIBLE = [byte for byte in range(256) if byte not in _VISIBLE]
_TO_BYTES = dict(enumerate(_INVISIBLE, 256))


class _ModelSection(msgspec.Struct):
    type: str = ""
    dropout: float | None = None
    byte_fallback: bool = False
    unk_token: str | None = None
    unk_id: int | None = None


class Pipeline(msgspec.Struct):
    """A tokenizer.json without its vocabulary and merges."""

    model: _ModelSection
    added_tokens: list[dict[str, Any]] = []
    normalizer: Any = None
    pre_tokenizer: Any = None
    post_processor: Any = None
    decoder: Any = None

    @classmethod
    def parse(cls, data: bytes) -> "Pipeline":
        return msgspec.json.decode(data, type=cls)

    @property
    def is_byte_level(self) -> bool:
        return b'"ByteLevel"' in msgspec.json.encode([self.pre_tokenizer, self.decoder])


class PipelineVocabulary(Vocabulary):
    def __init__(self, data: bytes, fast: bool) -> None:
        self._data, pipeline = data, Pipeline.parse(data)
        model, self._fast = pipeline.model, None
        plain_bpe = model.type == "BPE" and not (model.dropout or model.byte_fallback)
        self.is_fast = fast and plain_bpe and is_proven(pipeline.normalizer, pipeline.pre_tokenizer)
        self._reference = _load(data)
        if self.is_fast:  # now, so that forked workers share it. Its threads start only with a text
            self._fast = FastEncoder(load_fastokens(data), self._encode_with_reference)
        self._byte_level = pipeline.is_byte_level
        self._marks_start = b'"first"' in msgspec.json.encode(pipeline.pre_tokenizer)
        self._has_pattern = b'"Regex"' in msgspec.json.encode(pipeline.pre_tokenizer)
        self.added = {
            entry.content: AddedToken(token, entry.special, entry.lstrip, entry.rstrip)
            for token, entry in self._reference.get_added_tokens_decoder().items()
        }
        self._names = {added.id: text for text, added in self.added.items()}
        self.size = max(self._reference.get_vocab_size(False), max(self._names, default=0) + 1)
        unknown = self.token_id(model.unk_token) if model.unk_token else model.unk_id
        self.default_ids = {} if unknown is None else {"unk": unknown}
        wrapped = self._reference.encode("a")
        self.adds_bos = wrapped.special_tokens_mask[:1] == [1]
        if self.adds_bos:
            self.default_ids["bos"] = wrapped.ids[0]
        self.adds_eos = wrapped.special_tokens_mask[-1:] == [1]
        if self.adds_eos:
            self.default_ids["eos"] = wrapped.ids[-1]

    @cached_property
    def _continuing(self) -> Any:
        """Some pipelines put a space before the first text only, not after control tokens."""
        content = msgspec.json.decode(self._data)
        steps = msgspec.json.encode(content["pre_tokenizer"]).replace(b'"first"', b'"never"')
        return _load(msgspec.json.encode(content | {"pre_tokenizer": msgspec.Raw(steps)}))

    def encode(self, texts: list[str]) -> tuple[TokenIds, IntVector]:
        if self._has_pattern:  # for both encoders, which must agree on what is malformed
            refuse_endless_blanks(texts)
        if self._fast and texts:
            return self._fast.encode(texts)
        return self._encode_with_reference(texts)

    def encode_after_control(self, texts: list[str]) -> tuple[TokenIds, IntVector]:
        return _encode(self._continuing, texts) if self._marks_start else self.encode(texts)

    def _encode_with_reference(self, texts: list[str]) -> tuple[TokenIds, IntVector]:
        return _encode(self._reference, texts)

    def token_id(self, token: str) -> int | None:
        found: int | None = self._reference.token_to_id(token)
        return found

    def piece(self, token: int) -> bytes:
        if token in self._names:
            return self._names[token].encode()
        text: str = self._reference.id_to_token(token) or ""
        if self._byte_level:
            return text.translate(_TO_BYTES).encode("latin-1", "replace")
        return metaspace_piece(text)


class RefusedPipeline(ValueError):
    """A whole tokenizer.json that `tokenizers` does not take."""


def needs_tokenizers() -> None:
    # Earlier ones cannot read today's merges, and some would take text for special tokens.
    needs_release("tokenizers", "0.20", "A tokenizer.json")


def _load(data: bytes) -> Any:
    with needs_extra("hf", "A tokenizer.json"):
        from tokenizers import Tokenizer
    needs_tokenizers()
    try:
        tokenizer = Tokenizer.from_buffer(data)
    except Exception as error:  # it has no class of its own
        raise RefusedPipeline(error) from error
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokenizer.encode_special_tokens = True
    return tokenizer


def _encode(tokenizer: Any, texts: list[str]) -> tuple[TokenIds, IntVector]:
    with panics_as_faults():
        encodings = tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    return flattened([encoding.ids for encoding in encodings])
