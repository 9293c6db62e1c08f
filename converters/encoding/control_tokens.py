"""Which tokens of a vocabulary count as themselves in a text, and which are spelled out."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cached_property

from converters.core.errors import MindshardError
from converters.encoding.spans import Span, Spans, control
from converters.encoding.templates.jinja.control_strings import alternation
from converters.encoding.vocabularies.tokenizer import Tokenizer


class ControlTokens:
    """`named` are those of `--control-token`.

    Nothing is encoded until a worker asks, since that starts threads which a fork would lose.
    """

    def __init__(self, tokenizer: Tokenizer, named: Sequence[str]) -> None:
        self._vocabulary, self._added = tokenizer.vocabulary, tokenizer.vocabulary.added
        for text in named:
            _check_name(text, tokenizer)
        self.named = {text: self._added[text].id for text in named}

    def spelled(self, forbidden: frozenset[int]) -> set[str]:
        """Those that a text gives in ordinary tokens, if it may give no `forbidden` id."""
        found = {t for t in self._vocabulary.matched_in_text if self._added[t].id not in forbidden}
        return self._added.keys() - found - self.named.keys()

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        """What the vocabulary finds by itself is left to it: a split may add a space."""
        found = {t for t in self._vocabulary.matched_in_text if not self._added[t].special}
        return re.compile(alternation(self.named.keys() - found))

    def split(self, spans: Spans) -> list[Span]:
        """With a span of its own for each named token in their texts."""
        parts: list[Span] = []
        for span in spans:
            start = 0
            for found in self._pattern.finditer(span.text or ""):
                text, token = found.string, self._added[found[0]]
                before = text[start : found.start()]
                parts += _part(span, start, before.rstrip() if token.lstrip else before)
                parts.append(control(token.id, span.trained and found.end() > span.header))
                start = found.end()
                if token.rstrip:
                    start = len(text) - len(text[start:].lstrip())
            parts += _part(span, start, (span.text or "")[start:]) if start else [span]
        return parts


def _part(span: Span, start: int, text: str) -> list[Span]:
    if not text:
        return []
    header = max(span.header - start, 0)
    is_trained = span.trained and header < len(text)
    return [Span(text, is_trained, header * is_trained, span.continues or start > 0)]


def _check_name(text: str, tokenizer: Tokenizer) -> None:
    added, processor = tokenizer.vocabulary.added, tokenizer.image_processor
    if text not in added:
        near = get_close_matches(text, added, 5, 0.5) or list(added)[:5]
        raise MindshardError(
            f"--control-token {text!r}: {tokenizer.spec.name} has no such control token. "
            + (f"It has {', '.join(near)}." if near else "It has none.")
        )
    if processor and added[text].id == processor.placeholder:
        raise MindshardError(f"--control-token {text!r}: that token stands only for an image.")
