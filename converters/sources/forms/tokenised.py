"""The form for records that another tool has tokenised. Each of their samples is one item.

TRL keeps the text beside the ids. Such a record is read by its text, unless --form says otherwise.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from converters.core.conversation import GivenTokens
from converters.core.errors import MalformedRecord, MindshardError
from converters.core.notices import remark, warning
from converters.core.recipe import Source
from converters.layouts.tokenised import IDS, MASKS, OPTIONAL_COLUMNS, Guess, Unpacked, unpack
from converters.sources.fields import fold, listed, unpacked
from converters.sources.forms.form import Fields
from converters.sources.forms.table import FORMS, KNOWN_FIELDS
from converters.sources.forms.usage import FieldUsage
from converters.sources.images import IMAGE_FIELDS
from converters.sources.leftovers import is_empty, is_metadata, is_prose

TOKENISED = "tokenised"
TOKEN_COLUMNS = (IDS, *OPTIONAL_COLUMNS)

_GUESSES = {
    Guess.LABELS_IN_PLACE: warning(
        "shift_unclear",
        "{count} samples have labels that fit both in place and shifted, as their tokens repeat. "
        "They were taken as in place: {places}.",
        "If your labels are shifted, remove these records.",
    ),
    Guess.MASK_IN_PLACE: warning(
        "mask_shift_unclear",
        "{count} samples have a loss_mask but no labels, and end untrained, so the mask may be "
        "shifted. It was taken to mark the trained tokens themselves: {places}.",
        "Check that with --dry-run. If it is right, call the column completion_mask. If not, add "
        "the labels.",
    ),
    Guess.LABELS_OVER_MASK: warning(
        "labels_over_mask",
        "{count} samples have labels for tokens that their mask hides. As in TRL, the labels "
        "decide: {places}.",
        "To go by the mask, pass --ignore-field labels. To go by the labels, leave out the mask "
        "in the same way.",
    ),
    Guess.PADDING_KEPT: warning(
        "padding_kept",
        "{count} samples have a run of one id at an end, and no attention_mask to call it padding. "
        "It was kept: {places}.",
        "If it is padding, add an attention_mask that is 0 there.",
    ),
    Guess.PADDING_UNTRAINED: warning(
        "trained_padding_removed",
        "{count} samples have labels on their padding, which was removed: {places}.",
        "Your other run trained that padding, so its loss will differ. Give padding the label "
        "-100 there.",
        manual="Give padding the label -100 in your other run.",
    ),
}
_WAS_SHIFTED = remark("labels_were_shifted", "{count} samples had labels that were shifted already")
_WAS_PACKED = remark("unpacked", "{count} samples were taken out of packed rows")
_ALL_TRAINED = remark(
    "no_labels", "{count} samples had no labels or mask, so all of each is trained"
)

_MEDIA = (*IMAGE_FIELDS, "videos", "audios", "pixel_values")
_BY_PRODUCTS = (
    "token_type_ids",
    "special_tokens_mask",
    "offset_mapping",
    "length",
    "packing_params",
)
_TEXT_FIELDS = {name for form in FORMS for name in form.needs} - {*_MEDIA, "label"}


class NeedsText(MindshardError):
    """An option cannot apply to ids."""


@dataclass(frozen=True)
class TokenRules:
    """What a conversion asks of tokenised records."""

    vocab_size: int
    pad: int | None  # only if it is never a real token
    text_options: tuple[str, ...] = ()  # of the whole recipe, as the user would name them


class TokenisedReader:
    def __init__(self, source: Source, named: Collection[str], filtered: Collection[str]) -> None:
        """`named` and `filtered` are the fields that --field and --filter read."""
        self._source, self._filtered = source, filtered
        self._ignored = set(map(fold, source.ignore_fields))
        self._text_fields = _TEXT_FIELDS.union(named)

    def fits(self, columns: Iterable[object]) -> bool:
        """Null fields count too: a record that has only lost its text is no tokenised one."""
        if self._source.form:
            return self._source.form == TOKENISED
        names = set(map(fold, columns)) - self._ignored
        return IDS in names and names.isdisjoint(self._text_fields)

    def columns_to_read(self, columns: list[str]) -> list[str]:
        own = {*TOKEN_COLUMNS, *_MEDIA} - self._ignored
        return [name for name in columns if fold(name) in own] if self.fits(columns) else []

    def read(self, fields: Fields, rules: TokenRules) -> list[tuple[GivenTokens, FieldUsage]]:
        self._refuse_text_options(rules)
        found, columns = unpacked_record(fields, rules.pad)
        _check_vocabulary(found, columns, rules.vocab_size)
        notes = (
            *(_GUESSES[guess] for guess in found.guesses),
            *[_WAS_SHIFTED] * found.was_shifted,
            *[_WAS_PACKED] * bool(found.packed_by),
            *[_ALL_TRAINED] * columns.keys().isdisjoint(("labels", *MASKS)),
        )
        others = [
            name
            for name, value in fields.items()
            if name not in TOKEN_COLUMNS and name not in self._filtered and not is_empty(value)
        ]
        harmless = tuple(name for name in others if self._is_harmless(name, fields[name]))
        unused = tuple(name for name in others if name not in harmless)
        optional = tuple(name for name in columns if name != IDS)
        usage = FieldUsage(TOKENISED, unused, harmless, (), optional)
        return [
            (GivenTokens(ids.tobytes(), labels.tobytes(), notes), usage)
            for ids, labels in found.samples
        ]

    def _is_harmless(self, name: str, value: object) -> bool:
        if name in _BY_PRODUCTS or (self._source.form and name in KNOWN_FIELDS):
            return True
        # Here `target_ids` or `prompt_length` may say what is trained.
        return is_metadata(name) and not (name.endswith(("_ids", "_length")) or is_prose(value))

    def _refuse_text_options(self, rules: TokenRules) -> None:
        source = self._source
        own = {
            "--template": source.template,
            "--template-arg": source.template_args,
            "--system": source.system,
            "--trim-answers": source.trim_answers,
            "--field": source.fields,
            "--role": source.roles,
            "--image-folder": source.image_folder,
            "`replace`": source.replace,
            "`affixes`": source.affixes,
        }
        if names := [*rules.text_options, *(name for name, value in own.items() if value)]:
            raise NeedsText(
                f"{source.title}: its records are tokenised already, and {', '.join(names)} "
                f"{'needs' if len(names) == 1 else 'need'} text. Leave that out, or convert the "
                "text that they were made from. In a recipe, each source can have its own "
                "`template` and `system`."
            )


def unpacked_record(fields: Fields, pad: int | None) -> tuple[Unpacked, Fields]:
    """With the columns that were used. `fields` are folded, and a table's cells are JSON text."""
    if IDS not in fields:
        raise MalformedRecord(f"field '{IDS}' is missing or null; found {listed(fields)}")
    if media := [name for name in _MEDIA if name in fields and not is_empty(fields[name])]:
        raise MalformedRecord(
            f"it has {listed(media)}, but only ids can be taken from a tokenised record. "
            "Convert the dialogue that it was made from"
        )
    cells = {name: unpacked(name, fields[name]) for name in TOKEN_COLUMNS if name in fields}
    columns = {name: value for name, value in cells.items() if value is not None or name == IDS}
    return unpack(columns, pad), columns


def _check_vocabulary(found: Unpacked, columns: Fields, size: int) -> None:
    for sample in found.samples:
        if (highest := max(sample.ids.max(), sample.labels.max())) >= size:
            name = IDS if highest in np.ravel(columns[IDS]) else "labels"
            place = int((np.ravel(columns[name]) == highest).argmax())
            raise MalformedRecord(
                f"{name}[{place}] is {highest}, but the vocabulary has only {size:,} ids. As "
                "--tokenizer, name the one that made these records, with any tokens that were added"
            )
