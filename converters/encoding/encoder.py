"""Samples to examples that fit the row: render, tokenise, cut, and drop what teaches nothing."""

from bisect import bisect_left
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from converters.core.conversation import Conversation, Document, Sample
from converters.core.errors import DroppedRecord, MindshardError
from converters.core.recipe import Recipe
from converters.encoding import rules
from converters.encoding.choice import TemplateSpec
from converters.encoding.families import family_names
from converters.encoding.family_template import FamilyTemplate
from converters.encoding.spans import Examples, Span, SpanEncoder, Template, control
from converters.encoding.tokenizer import Tokenizer
from converters.encoding.vocabulary import Lengths


@dataclass
class Encoded:
    """`examples` has an entry for every sample given. Those in `dropped` are empty."""

    examples: Examples
    full_lengths: Lengths  # before any cut
    dropped: dict[int, DroppedRecord]
    notes: list[list[str]]


class Encoder:
    def __init__(self, recipe: Recipe, template: TemplateSpec, tokenizer: Tokenizer) -> None:
        self._recipe, self.tokenizer = recipe, tokenizer
        self._limit = recipe.seq_length + 1  # the last token is only a target
        self._template = _build_template(recipe, template, tokenizer)
        self.warnings = self._template.warnings if self._template else []
        markers = self._template.markers if self._template else set()
        self.controls = tokenizer.special_ids() | markers
        forbidden = tokenizer.special_ids() if recipe.compat else self.controls
        # Text may well need the unknown token, unless it doubles as EOS as it does in GPT-2.
        unknown = {tokenizer.unk} - {tokenizer.eos}
        self._spans = SpanEncoder(tokenizer.vocabulary, forbidden - unknown)

    def encode(self, samples: list[Sample]) -> Encoded:
        notes: list[list[str]] = [[] for _ in samples]
        dropped, rendered = {}, []
        for number, sample in enumerate(samples):
            try:
                rendered.append(self._render(sample, notes[number]))
            except DroppedRecord as error:
                dropped[number] = error
                rendered.append([])
        examples = self._tokenise(rendered)
        full_lengths = examples.lengths
        # Plain text is cut into as many rows as it needs, later.
        is_dialogue = np.array([isinstance(sample, Conversation) for sample in samples], np.bool_)
        too_long = is_dialogue & (full_lengths > self._limit)

        truncate = self._recipe.truncate
        if truncate == "turns" and too_long.any():
            for number in np.flatnonzero(too_long).tolist():
                rendered[number] = self._whole_turns(samples[number]) or rendered[number]
            examples = self._tokenise(rendered)
            too_long &= examples.lengths > self._limit
        lengths = np.where(too_long, self._limit, examples.lengths)
        if truncate in ("turns", "drop"):
            for number in np.flatnonzero(too_long).tolist():
                detail = f"{full_lengths[number]} tokens, where a row holds {self._limit}"
                dropped[number] = DroppedRecord("too_long", detail)
            lengths[too_long] = 0
        skips = examples.lengths - lengths if truncate == "left" else lengths * 0
        examples = examples.windows(skips, lengths)
        if not self._recipe.compat:
            examples = _drop_unlearnable(examples, dropped)
        return Encoded(examples, full_lengths, dropped, notes)

    def _tokenise(self, rendered: list[list[Span]]) -> Examples:
        return self._spans.encode(rendered, self._recipe.train == "everything")

    def _render(self, sample: Sample, notes: list[str]) -> list[Span]:
        if isinstance(sample, Document):
            return self._render_document(sample)
        if self._template is None:
            raise MindshardError(
                f"{self.tokenizer.spec.name} has no chat template of its own. Name one with "
                f"--template: a .jinja file, or one of {', '.join(family_names())}."
            )
        if not self._recipe.compat:
            rules.tidy(sample, notes)
            sample = rules.with_trained(sample, self._recipe.train)
        return self._template.render(sample, notes)

    def _render_document(self, document: Document) -> list[Span]:
        tokenizer = self.tokenizer
        if not document.text.strip():
            raise DroppedRecord("empty_text", "the text is empty")
        if tokenizer.eos is None:
            raise MindshardError(f"{tokenizer.spec.name} has no EOS token. Name one with --eos-id.")
        start = [control(tokenizer.bos or 0, True)] if tokenizer.starts_text_with_bos else []
        return [*start, Span(document.text, True), control(tokenizer.eos, True)]

    def _whole_turns(self, sample: Sample) -> list[Span]:
        """The longest opening that fits, rendered anew: templates treat the last turn apart."""
        assert isinstance(sample, Conversation)
        fitting: list[Span] = []

        def is_too_long(opening: Conversation) -> bool:
            nonlocal fitting
            with suppress(DroppedRecord):
                spans = self._render(opening, [])
                if self._tokenise([spans]).lengths[0] <= self._limit:
                    fitting = spans
                    return False
            return True

        bisect_left(rules.openings(sample), True, key=is_too_long)
        return fitting


def _drop_unlearnable(examples: Examples, dropped: dict[int, DroppedRecord]) -> Examples:
    # Nothing predicts the first token, and Baichuan2's EOS label on a question is no answer.
    learnable = examples.labels == examples.ids
    learnable[examples.starts[examples.lengths > 0]] = False
    is_useless = examples.count_in_each(learnable) == 0
    for number in np.flatnonzero(is_useless).tolist():
        dropped.setdefault(number, rules.no_answer("no token of an answer is left after the cut"))
    return examples.windows(examples.lengths * 0, examples.lengths * ~is_useless)


def _build_template(recipe: Recipe, spec: TemplateSpec, tokenizer: Tokenizer) -> Template | None:
    if spec.family:
        return FamilyTemplate(spec.name, spec.family, tokenizer)
    if spec.jinja is None:
        return None
    from converters.encoding.jinja_template import JinjaTemplate  # Jinja is slow to import

    try:
        date = datetime.fromisoformat(recipe.date)
    except ValueError as error:
        raise MindshardError(f"--date {recipe.date}: {error}.") from error
    return JinjaTemplate(spec.name, spec.jinja, tokenizer, {}, date)
