"""What templates need from any kind of tokenizer."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from converters.core.arrays import IntVector, TokenIds


@dataclass(frozen=True)
class AddedToken:
    """A token that is matched as a whole, before the text around it is encoded."""

    id: int
    special: bool
    lstrip: bool = False
    rstrip: bool = False


class Vocabulary(ABC):
    size: int
    added: dict[str, AddedToken]
    default_ids: dict[str, int]  # of bos, eos, pad and unk, where the file itself says
    adds_bos = adds_eos = False  # to plain text, as the model was pretrained
    suits_fastokens = False

    @abstractmethod
    def encode(self, texts: list[str]) -> tuple[TokenIds, IntVector]:
        """All ids end to end, and how many belong to each text. Adds no special token."""

    def encode_after_control(self, texts: list[str]) -> tuple[TokenIds, IntVector]:
        """The same for texts that continue a rendered conversation."""
        return self.encode(texts)

    @cached_property
    def matched_in_text(self) -> set[str]:
        """The added tokens whose names it encodes as those tokens."""
        ids, lengths = self.encode(list(self.added))
        own = np.repeat([token.id for token in self.added.values()], lengths)
        return set(np.array(list(self.added), object).repeat(lengths)[ids == own])

    def not_matching(self, tokens: Collection[int]) -> "Vocabulary":
        """The same, but taking the names of these added tokens for text, if it is able to."""
        return self

    @abstractmethod
    def token_id(self, token: str) -> int | None: ...

    @abstractmethod
    def piece(self, token: int) -> bytes:
        """The UTF-8 that a token stands for: maybe part of a character."""

    def is_added(self, token: int) -> bool:
        return any(added.id == token for added in self.added.values())


def flattened(encoded: Sequence[Sequence[int]]) -> tuple[TokenIds, IntVector]:
    lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
    return np.fromiter(chain.from_iterable(encoded), np.int32, lengths.sum()), lengths


def metaspace_piece(token: str) -> bytes:
    """SentencePiece writes a space as U+2581, and a lone byte as `<0xE4>`."""
    if len(token) == 6 and token.startswith("<0x"):
        return bytes.fromhex(token[3:5])
    return token.replace("▁", " ").encode()
