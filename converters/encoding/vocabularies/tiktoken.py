"""A tiktoken rank file. Its pattern and special tokens come from a family in tokenizers/."""

import base64
import unicodedata
from typing import Any

from converters.core.arrays import IntVector, TokenIds
from converters.core.extras import needs_extra
from converters.core.family import Ranks
from converters.encoding.vocabularies.base import AddedToken, Vocabulary, flattened
from converters.encoding.vocabularies.failures import UnencodableText, panics_as_faults


class TiktokenVocabulary(Vocabulary):
    def __init__(self, data: bytes, ranks: Ranks, configured: dict[int, dict[str, Any]]) -> None:
        with needs_extra("hf", "A tiktoken vocabulary"):
            import tiktoken
        fields = data.split()
        self._ranks = dict(
            zip(map(base64.b64decode, fields[::2]), map(int, fields[1::2]), strict=True)
        )
        self._encoding = tiktoken.Encoding(
            "ranks", pat_str=ranks.pattern, mergeable_ranks=self._ranks, special_tokens={}
        )
        self._nfc = ranks.nfc
        pattern, first, last = ranks.numbered_tokens or ("", 0, -1)
        names = [*ranks.special_tokens, *(pattern.format(n) for n in range(first, last + 1))]
        self._names = dict(enumerate(names, ranks.count))
        self._names |= {token: entry["content"] for token, entry in configured.items()}
        self.added = {text: AddedToken(token, True) for token, text in self._names.items()}
        self.size = max(self._names, default=ranks.count - 1) + 1
        defaults = {"bos": ranks.bos, "eos": ranks.eos, "pad": ranks.pad}
        self.default_ids = {
            kind: self.added[text].id for kind, text in defaults.items() if text in self.added
        }
        self.adds_bos = "bos" in self.default_ids

    def encode(self, texts: list[str]) -> tuple[TokenIds, IntVector]:
        if self._nfc:
            texts = [unicodedata.normalize("NFC", text) for text in texts]
        # Where the pattern gives up, `encode` raises an error and `encode_ordinary` panics.
        with panics_as_faults():
            try:
                encoded = [self._encoding.encode(text, disallowed_special=()) for text in texts]
            except ValueError as error:
                raise UnencodableText.because(error) from error
        return flattened(encoded)

    def token_id(self, token: str) -> int | None:
        return self.added[token].id if token in self.added else self._ranks.get(token.encode())

    def piece(self, token: int) -> bytes:
        if token >= len(self._ranks):
            return self._names.get(token, "").encode()
        return self._encoding.decode_single_token_bytes(token)
