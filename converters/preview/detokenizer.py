"""Token ids back to text: by a set's own tokenizer, by one the user names, or as numbers."""

from dataclasses import dataclass

from converters.core.errors import MindshardError
from converters.core.extras import MissingExtra
from converters.core.family import shipped_families
from converters.core.notices import Notice, warning
from converters.encoding.vocabularies.tokenizer import Tokenizer
from converters.sets.manifests import Output
from converters.sets.tokenizer_copy import load_copy, load_tokenizer
from converters.sources.mock import is_mock_tokenizer

_NO_TOKENIZER = warning(
    "no_tokenizer",
    "This set names no tokenizer.",
    "For text, add --tokenizer.",
)
_ONLY_IDS = warning(
    "only_ids",
    "Only ids are shown. {error}",
    "{remedy}",
    manual="Install what the message names, or pass `--tokenizer`.",
)
_OTHER_SIZE = warning(
    "tokenizer_differs_from_set",
    "{name} has {size:,} tokens, but the set was made with {stored:,}. The text may be wrong.",
    "Leave out --tokenizer, or name the set's own.",
)


@dataclass(frozen=True)
class Detokenizer:
    tokenizer: Tokenizer | None
    controls: frozenset[int] = frozenset()
    warning: Notice | None = None

    @property
    def eos(self) -> int | None:
        return self.tokenizer.eos if self.tokenizer else None

    def piece(self, token: int) -> bytes:
        """Empty for an id that the vocabulary lacks."""
        if self.tokenizer is None or not 0 <= token < self.tokenizer.vocabulary.size:
            return b""
        return self.tokenizer.vocabulary.piece(token)

    def name(self, token: int) -> str:
        return self.piece(token).decode(errors="backslashreplace") or f"[{token}]"


def find_detokenizer(output: Output | None, name: str | None) -> Detokenizer:
    if output is None:
        if name is None:
            return Detokenizer(None, warning=_NO_TOKENIZER)
        tokenizer = load_tokenizer(name)
        return Detokenizer(tokenizer, _likely_controls(tokenizer))
    ids = output.manifest.special_ids
    controls = frozenset(ids.controls)
    if name is not None:
        tokenizer = load_tokenizer(name, output)
        size = tokenizer.vocabulary.size
        mismatch = _OTHER_SIZE.filled(name=name, size=size, stored=ids.vocab_size)
        return Detokenizer(tokenizer, controls, None if size == ids.vocab_size else mismatch)
    if is_mock_tokenizer(output.manifest.recipe.tokenizer):
        return Detokenizer(None, controls)
    try:
        return Detokenizer(load_copy(output), controls)
    except MindshardError as error:
        remedy = "" if isinstance(error, MissingExtra) else _NO_TOKENIZER.remedy
        return Detokenizer(None, controls, _ONLY_IDS.filled(error=error, remedy=remedy))


def _likely_controls(tokenizer: Tokenizer) -> frozenset[int]:
    """Baichuan2's turn markers are not special tokens. Only its family file knows them."""
    markers = (m for family in shipped_families().values() for m in family.markers.values())
    reserved = {m for m in markers if isinstance(m, int) and tokenizer.vocabulary.is_added(m)}
    return frozenset(tokenizer.special_ids() | reserved)
