"""Turns a record into items, and accounts for every field of it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from converters.core.conversation import Conversation, Item, MockTokens
from converters.core.errors import DroppedRecord, MalformedRecord
from converters.core.notices import Notice
from converters.core.recipe import Source
from converters.core.rejects import NO_ANSWER
from converters.sources.fields import (
    as_list,
    as_object,
    fold,
    folded,
    is_absent,
    look_up,
    wrong_kind,
)
from converters.sources.filters import Filter
from converters.sources.forms.dialogues import TURN_LISTS
from converters.sources.forms.form import Fields, Form
from converters.sources.forms.frame import PLAIN_FRAME
from converters.sources.forms.preferences import is_transcript
from converters.sources.forms.recognition import recognize
from converters.sources.forms.table import ANSWERS, CONTEXTS, IMAGES, KNOWN_FIELDS, QUESTIONS
from converters.sources.forms.turns import TurnReader
from converters.sources.images import PLACEHOLDER, ImageLoader, listed_images
from converters.sources.leftovers import is_empty, is_metadata, is_prose, repeats

_MAYBE_ABSENT = {type(None), float}
_MOST_SHAPES = 1000
_SEED_TASK_METADATA = "is_classification"


class Account(NamedTuple):
    """How an item was read."""

    form: str
    unused: tuple[str, ...] = ()
    harmless: tuple[str, ...] = ()  # unused too: metadata, and what only repeats a message
    notes: tuple[Notice, ...] = ()


class _Shape(NamedTuple):
    """What follows from the names of a record's fields alone."""

    form: Form
    offered: list[str]  # to the form
    others: list[str]
    account: Account  # if the form takes all that it is offered, and the others are metadata
    is_plain: bool  # they are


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
        self._shapes: dict[tuple[str, ...], _Shape] = {}

    def check_header(self, names: list[str]) -> None:
        """Raise unless a table with these columns holds records of a known form."""
        fields = self._renamed(dict.fromkeys(names, ""))
        if "instances" in fields:
            fields["output"] = ""
        recognize(fields, self._named, self._forced)

    def may_read(self, column: str) -> bool:
        """False if no form, named field or filter can need this column of a table."""
        name = fold(column)
        is_known = name in KNOWN_FIELDS and name not in self._leftovers.ignored
        return is_known or name in self._named_roots or name in self._filtered

    def entries(self, record: Any) -> list[Any]:
        """Most records hold one item. BELLE's seed tasks hold one for each of `instances`."""
        if not isinstance(record, dict):
            if isinstance(record, MalformedRecord):
                raise record
            if isinstance(record, MockTokens):
                return [record]
            if not isinstance(record, list):
                raise wrong_kind("record", record, "an object")
            record = {self._named.get("conversation", "messages"): record}
        is_complete = _MAYBE_ABSENT.isdisjoint(map(type, record.values()))
        if is_complete and tuple(record) in self._shapes and not self._named:
            return [record]  # these names are known to be folded already
        fields = self._renamed(record)
        if not is_complete:
            _refuse_null_prompt(record, fields)
        if len(self.slots_found) < len(self._named):
            own = set(map(fold, record))
            self.slots_found |= {
                s for s, name in self._named.items() if s in fields or fold(name) in own
            }
        if "instances" not in fields or "instruction" not in fields or "output" in fields:
            return [fields]
        instances = as_list("instances", fields.pop("instances"))
        own_fields = self._leftovers.fields_of
        return [fields | own_fields(as_object("instances", e)) for e in instances] or [fields]

    def _renamed(self, record: Fields) -> Fields:
        """Put each field that the user named under its slot's name, and a namesake aside."""
        fields = self._leftovers.fields_of(record)
        if not self._named:
            return fields
        named = {slot: look_up(folded(record), name) for slot, name in self._named.items()}
        kept = {name + " " * (name in named): value for name, value in fields.items()}
        return kept | {slot: value for slot, value in named.items() if not is_absent(value)}

    def item(self, fields: Fields | MockTokens) -> tuple[Item, Account]:
        if isinstance(fields, MockTokens):
            return fields, Account("mock")
        turns, leftovers = self._turns, self._leftovers
        shape = self._shapes.get(tuple(fields)) or self._shape(tuple(fields))
        leftovers.found, turns.tools, turns.notes = [], [], []
        offered = {name: fields[name] for name in shape.offered}
        item = shape.form.read(offered, turns)
        shown = isinstance(item, Conversation) and self._is_visual(item, fields)
        if shown:
            assert isinstance(item, Conversation)
            self._images.attach(item, listed_images(fields))
        if shape.is_plain and not (offered or leftovers.found or turns.notes):
            for name in shape.others:
                if is_prose(fields[name]):
                    break
            else:
                return item, shape.account
        chosen = offered.get("chosen", "")
        if turns.reads_pairs and not (is_empty(chosen) or repeats("chosen", chosen, item)):
            raise DroppedRecord(NO_ANSWER, "its turns end on another answer than 'chosen'")
        unused = offered | {name: fields[name] for name in shape.others}
        if shown:
            unused.pop("images" if "images" in fields else "image", None)
        return item, self._account(item, shape.form, unused)

    def _shape(self, names: tuple[str, ...]) -> _Shape:
        telling = names
        if self._turns.reads_pairs and "chosen" in names:  # which is the answer, then
            telling = tuple(
                n for n in names if n == "chosen" or n not in ANSWERS or n in self._named
            )
        form = recognize(telling, self._named, self._forced)
        offered = [
            name
            for name in form.used(names)
            if name in form.needs or name in self._named or name not in self._named_roots
        ]
        if self._only_named:
            offered = [name for name in offered if name in self._named]
        if self._turns.reads_only_turns:
            plain = (*form.needs, *PLAIN_FRAME, *IMAGES, *self._named, "input")
            offered = [name for name in offered if name in plain]
        others = [name for name in names if name not in offered and name not in self._filtered]
        is_plain = not self._named and all(map(is_metadata, others))
        if len(self._shapes) > _MOST_SHAPES:
            self._shapes.clear()
        account = Account(form.name, (), tuple(others))
        self._shapes[names] = _Shape(form, offered, others, account, is_plain)
        return self._shapes[names]

    def _account(self, item: Item, form: Form, fields: Fields) -> Account:
        for name, value in fields.items():
            if name in self._named:  # the user named it, but the form had no use for it
                self._leftovers.add({fold(self._named[name]): value})
            elif name.rstrip() not in self._filtered:
                self._leftovers.add(dict(self._beside_paths(name.rstrip(), value)))
        unused, harmless = set[str](), set[str]()
        for name, value in self._leftovers.found:
            is_harmless = name in (*form.metadata, _SEED_TASK_METADATA) or (
                is_metadata(name) and not is_prose(value)
            )
            (harmless if is_harmless or repeats(name, value, item) else unused).add(name)
        names = tuple(sorted(unused)), tuple(sorted(harmless - unused))
        return Account(form.name, *names, tuple(self._turns.notes))

    def _beside_paths(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        """What of a field no --field has named: all of it, nothing, or its other members."""
        if not any(f"{path}.".startswith(f"{name}.") for path in self._paths):
            yield name, value
        elif name not in self._paths and isinstance(value, dict):
            for member, inner in folded(value).items():
                yield from self._beside_paths(f"{name}.{member}", inner)

    def _is_visual(self, conversation: Conversation, fields: Fields) -> bool:
        """For a text model, a field named `image` that no message refers to is just unused."""
        if "image" in fields or "images" in fields:
            refers = any(PLACEHOLDER in message.content for message in conversation.messages)
            if self._expects_images or (refers and listed_images(fields)):
                return True
        for message in conversation.every_message():
            if message.images:
                return True
        return conversation.is_visual


def _refuse_null_prompt(record: Fields, fields: Fields) -> None:
    """Otherwise the words with which both answers begin would be taken for it."""
    chosen = fields.get("chosen")
    if isinstance(chosen, str) and not (is_transcript(chosen) or chosen.startswith(("[", "{"))):
        has_prompt = not fields.keys().isdisjoint((*QUESTIONS, *CONTEXTS, *TURN_LISTS))
        for name in record:
            if fold(name) in QUESTIONS and not has_prompt:
                raise wrong_kind(name, None, "the question")
