"""Turns a record into items, and accounts for every field of it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from converters.core.conversation import Conversation, Item, MockTokens
from converters.core.errors import MalformedRecord
from converters.core.notices import Notice
from converters.core.recipe import Source
from converters.sources.fields import fold, folded, is_absent, look_up, wrong_kind
from converters.sources.filters import Filter
from converters.sources.forms.form import Fields, Form
from converters.sources.forms.preferences import without_other_answers
from converters.sources.forms.recognition import recognize
from converters.sources.forms.table import BUNDLES, FORMS, KNOWN_FIELDS
from converters.sources.forms.turn_lists import as_record
from converters.sources.forms.turns import TurnReader
from converters.sources.images import ImageLoader, image_field, is_visual, listed_images
from converters.sources.leftovers import is_metadata, is_prose, repeats

_MAYBE_ABSENT = {type(None), float}
_MOST_CHOICES = 1000
_NULL_CHECKS = [(set(form.needs), form.check_nulls) for form in FORMS if form.check_nulls]
_BUNDLE_METADATA = [name for bundle in BUNDLES for name in bundle.metadata]


class FieldUsage(NamedTuple):
    """Which form read an item, and what it did not use."""

    form: str
    unused: tuple[str, ...] = ()
    harmless: tuple[str, ...] = ()  # unused too: metadata, and what only repeats a message
    notes: tuple[Notice, ...] = ()


class _FieldChoice(NamedTuple):
    """The form and its fields, as far as they follow from the names of a record's fields."""

    form: Form
    offered: list[str]  # to the form
    others: list[str]
    others_are_metadata: bool
    usage: FieldUsage  # if so, and if the form takes all that it is offered


class RecordReader:
    def __init__(
        self,
        source: Source,
        turn_reader: type[TurnReader] = TurnReader,
        images: ImageLoader | None = None,
        expects_images: bool = False,
        reads_pairs: bool = False,
    ) -> None:
        self._images, self._expects_images = images or ImageLoader(Path()), expects_images
        self._turns, self._forced = turn_reader(source, reads_pairs), source.form
        self._leftovers, self._only_named = self._turns.leftovers, source.llama_factory
        self._named: dict[str, str] = {
            slot: name for slot, name in source.fields.items() if slot not in ("role", "content")
        }
        self._paths = [fold(name) for name in self._named.values()]
        self._named_roots = {path.partition(".")[0] for path in self._paths} | set(self._paths)
        self._filtered = {Filter(rule, len).root for rule in source.filters}
        self.slots_found: set[str] = set()  # so that a misspelt optional field is noticed
        self._choices: dict[tuple[str, ...], _FieldChoice] = {}

    def check_header(self, names: list[str]) -> None:
        """Raise unless a table with these columns holds records of a known form."""
        fields = self._renamed(dict.fromkeys(names, ""))
        for bundle in BUNDLES:
            if bundle.fits(fields):
                fields |= dict.fromkeys(bundle.gives, "")
        recognize(fields, self._named, self._forced)

    def may_read(self, column: str) -> bool:
        """False if no form, named field or filter can need this column of a table."""
        name = fold(column)
        is_known = name in KNOWN_FIELDS and name not in self._leftovers.ignored
        return is_known or name in self._named_roots or name in self._filtered

    def entries(self, record: Any) -> list[Any]:
        """Most records hold one item. A bundle holds several."""
        if not isinstance(record, dict):
            if isinstance(record, MalformedRecord):
                raise record
            if isinstance(record, MockTokens):
                return [record]
            if not isinstance(record, list):
                raise wrong_kind("record", record, "an object")
            record = as_record(record, self._named)
        is_complete = _MAYBE_ABSENT.isdisjoint(map(type, record.values()))
        if is_complete and tuple(record) in self._choices and not self._named:
            return [record]  # these names are known to be folded already
        fields = self._renamed(record)
        if not is_complete:
            for needs, check_nulls in _NULL_CHECKS:
                if needs <= fields.keys():
                    check_nulls([name for name in record if is_absent(record[name])], fields)
        if len(self.slots_found) < len(self._named):
            own = set(map(fold, record))
            self.slots_found |= {
                s for s, name in self._named.items() if s in fields or fold(name) in own
            }
        for bundle in BUNDLES:
            if bundle.fits(fields):
                return bundle.unpack(fields, self._leftovers)
        return [fields]

    def _renamed(self, record: Fields) -> Fields:
        """Put each field that the user named under its slot's name, and a namesake aside."""
        fields = self._leftovers.fields_of(record)
        if not self._named:
            return fields
        named = {slot: look_up(folded(record), name) for slot, name in self._named.items()}
        kept = {name + " " * (name in named): value for name, value in fields.items()}
        return kept | {slot: value for slot, value in named.items() if not is_absent(value)}

    def item(self, fields: Fields | MockTokens) -> tuple[Item, FieldUsage]:
        if isinstance(fields, MockTokens):
            return fields, FieldUsage("mock")
        turns, leftovers = self._turns, self._leftovers
        choice = self._choices.get(tuple(fields)) or self._choose(tuple(fields))
        leftovers.found, turns.tools, turns.notes = [], [], []
        offered = {name: fields[name] for name in choice.offered}
        item = choice.form.read(offered, turns)
        shown = isinstance(item, Conversation) and is_visual(item, fields, self._expects_images)
        if shown:
            assert isinstance(item, Conversation)
            self._images.attach(item, listed_images(fields))
        if choice.others_are_metadata and not (offered or leftovers.found or turns.notes):
            for name in choice.others:
                if is_prose(fields[name]):
                    break
            else:
                return item, choice.usage
        unused = offered | {name: fields[name] for name in choice.others}
        if shown:
            unused.pop(image_field(fields), None)
        return item, self._usage(item, choice.form, unused)

    def _choose(self, names: tuple[str, ...]) -> _FieldChoice:
        telling = without_other_answers(names, self._named) if self._turns.reads_pairs else names
        form = recognize(telling, self._named, self._forced)
        offered = [
            name
            for name in form.used(names)
            if name in form.needs or name in self._named or name not in self._named_roots
        ]
        if self._only_named:
            offered = [name for name in offered if name in self._named]
        if (optional := self._turns.only_optional_fields) is not None:
            offered = [name for name in offered if name in (*form.needs, *self._named, *optional)]
        others = [name for name in names if name not in offered and name not in self._filtered]
        are_metadata = not self._named and all(map(is_metadata, others))
        if len(self._choices) > _MOST_CHOICES:
            self._choices.clear()
        usage = FieldUsage(form.name, (), tuple(others))
        self._choices[names] = _FieldChoice(form, offered, others, are_metadata, usage)
        return self._choices[names]

    def _usage(self, item: Item, form: Form, fields: Fields) -> FieldUsage:
        for name, value in fields.items():
            if name in self._named:  # the user named it, but the form had no use for it
                self._leftovers.add({fold(self._named[name]): value})
            elif name.rstrip() not in self._filtered:
                self._leftovers.add(dict(self._beside_paths(name.rstrip(), value)))
        unused, harmless = set[str](), set[str]()
        for name, value in self._leftovers.found:
            is_harmless = name in (*form.metadata, *_BUNDLE_METADATA) or (
                is_metadata(name) and not is_prose(value)
            )
            (harmless if is_harmless or repeats(name, value, item) else unused).add(name)
        names = tuple(sorted(unused)), tuple(sorted(harmless - unused))
        return FieldUsage(form.name, *names, tuple(self._turns.notes))

    def _beside_paths(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        """What of a field no --field has named: all of it, nothing, or its other members."""
        if not any(f"{path}.".startswith(f"{name}.") for path in self._paths):
            yield name, value
        elif name not in self._paths and isinstance(value, dict):
            for member, inner in folded(value).items():
                yield from self._beside_paths(f"{name}.{member}", inner)
