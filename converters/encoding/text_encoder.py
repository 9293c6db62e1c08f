"""The encoder for conversations and documents: objective, then template, then tokenizer."""

from bisect import bisect_left
from contextlib import suppress
from dataclasses import replace

import numpy as np

from converters.core.conversation import Item, is_splittable
from converters.core.errors import DroppedRecord
from converters.core.notices import Notice, drop_reason
from converters.encoding.encoder import Encoder, Faults, Tokenized, VocabularyIds
from converters.encoding.objectives import Example
from converters.encoding.rendering import ItemRenderer
from converters.encoding.sequences import Sequences
from converters.encoding.settings import EncodeSettings
from converters.encoding.spans import Span, SpanEncoder
from converters.encoding.templates.choice import TemplateSpec
from converters.encoding.vocabularies.failures import UnencodableText
from converters.encoding.vocabularies.tokenizer import Tokenizer
from converters.layouts.token_limits import TokenLimits

_IMAGE_CUT = drop_reason(
    "image_cut",
    "the cut would fall in or before an image",
    "Raise --seq-length.",
)


class TextEncoder(Encoder):
    def __init__(
        self, settings: EncodeSettings, template: TemplateSpec, tokenizer: Tokenizer
    ) -> None:
        self._tokenizer, self._renderer = tokenizer, ItemRenderer(settings, template, tokenizer)
        built, special = self._renderer.template, tokenizer.special_ids()
        controls = frozenset(special | (built.markers if built else set()))
        named = tokenizer.bos, tokenizer.eos, tokenizer.pad, tokenizer.unk
        super().__init__(settings, VocabularyIds(tokenizer.vocabulary.size, *named, controls))
        self.warnings, self.traces = self._renderer.warnings, self._renderer.traces
        self.has_answer_header = template.has_answer_header
        forbidden = special if settings.markers_in_text else controls
        # Text may well need the unknown token, unless it doubles as EOS as it does in GPT-2.
        unknown = {tokenizer.unk} - {tokenizer.eos}
        self._spans = SpanEncoder(tokenizer.vocabulary, forbidden - unknown)

    def count_tokens(self, texts: list[str]) -> int:
        return len(self._tokenizer.vocabulary.encode(texts)[0])

    def tokenize(self, items: list[Item]) -> Tokenized:
        notes: list[list[Notice]] = [[] for _ in items]
        item_of: list[int] = []
        every_example: list[Example] = []
        rendered: list[list[Span]] = []
        dropped: Faults = {}
        with_images = {}
        self.traces.start_chunk()
        render, nothing = self._renderer.render, [list[Span]()] * self.objective.sequences
        for number, item in enumerate(items):
            try:
                examples = self.objective.examples(item, notes[number], render)
            except DroppedRecord as error:
                examples, dropped[len(item_of)] = [()], error
            every_example += examples
            for example in examples:
                try:
                    rendered += [render(entry, notes[number]) for entry in example] or nothing
                    if self._tokenizer.image_processor and _shows_images(rendered[-1]):
                        with_images[len(item_of)] = rendered[-1]
                except DroppedRecord as error:
                    rendered += nothing
                    dropped[len(item_of)] = error
                item_of.append(number)
        splittable = np.array([is_splittable(item) for item in items], np.bool_)[item_of]
        try:
            sequences = self._encoded(rendered)
        except UnencodableText:
            for number, fault in self._unencodable(rendered).items():
                rendered[number * len(nothing) : (number + 1) * len(nothing)] = nothing
                with_images.pop(number, None)
                dropped[number] = fault
            sequences = self._encoded(rendered)
        for number, label_fault in self.objective.adjust_labels(sequences).items():
            dropped.setdefault(number, label_fault)
        return Tokenized(
            items, notes, item_of, splittable, sequences, dropped, with_images, every_example
        )

    def _encoded(self, rendered: list[list[Span]]) -> Sequences:
        return self._spans.encode(rendered, self.objective.trains_prompts)

    def _unencodable(self, rendered: list[list[Span]]) -> Faults:
        """A batch fails as a whole. Alone, each example shows whether it was the cause."""
        faults: Faults = {}
        for number, spans in enumerate(rendered):
            try:
                self._encoded([spans])
            except UnencodableText as fault:
                faults[number // self.objective.sequences] = fault
        return faults

    def _with_whole_turns(
        self, tokenized: Tokenized, too_long: list[int], limits: TokenLimits
    ) -> Tokenized:
        each, with_images = self.objective.sequences, dict(tokenized.with_images)
        numbers: list[int] = []
        rendered: list[list[Span]] = []
        for number in too_long:
            openings = self.objective.openings(tokenized.examples[number])
            if opening := self._longest_fitting(openings, limits):
                numbers += range(number * each, (number + 1) * each)
                rendered += opening
                with_images.pop(number, None)
                if _shows_images(opening[-1]):
                    with_images[number] = opening[-1]
        sequences = tokenized.sequences.replaced(numbers, self._encoded(rendered))
        return replace(tokenized, sequences=sequences, with_images=with_images)

    def _longest_fitting(self, openings: list[Item], limits: TokenLimits) -> list[list[Span]]:
        """Each is rendered anew, since templates treat the last turn apart."""
        fitting: list[list[Span]] = []

        def is_too_long(opening: Item) -> bool:
            nonlocal fitting
            with suppress(DroppedRecord, UnencodableText):
                example = self.objective.examples(opening, [], self._renderer.render)[-1]
                rendered = [self._renderer.render(entry, []) for entry in example]
                must_fit = np.ones(len(rendered), np.bool_)
                if not self._within_sides(self._encoded(rendered), must_fit, limits)[1].any():
                    fitting = rendered
                    return False
            return True

        bisect_left(openings, True, key=is_too_long)
        return fitting

    def _cut_images(self, tokenized: Tokenized, cut: Sequences) -> Faults:
        dropped: Faults = {}
        processor = self._tokenizer.image_processor
        for number, spans in tokenized.with_images.items():
            assert processor
            first = next(span.image for span in spans if span.image)
            own = list(self.ids.controls.intersection(processor.tokens(first)))
            kept = cut.ids[cut.starts[number] :][: cut.lengths[number]]
            whole = [span.token for span in spans if span.text is None]
            if np.isin(kept, own).sum() < np.isin(whole, own).sum():
                detail = "the cut would take some of an image's tokens; raise --seq-length"
                dropped[number] = DroppedRecord(_IMAGE_CUT, detail)
        return dropped


def _shows_images(spans: list[Span]) -> bool:
    return any(span.image for span in spans)
