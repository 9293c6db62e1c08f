"""Turns a record into items: it chooses the form, and the fields that the form is offered."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from converters.core.conversation import Conversation, Item, MockTokens
from converters.core.errors import MalformedRecord
from converters.core.recipe import Source
from converters.layouts.tokenised import IDS
from converters.sources.fields import (
    fold,
    folded,
    is_absent,
    listed,
    look_up,
    with_namesakes_aside,
    wrong_kind,
)
from converters.sources.forms.form import Fields, Form
from converters.sources.forms.names import TURN_LISTS
from converters.sources.forms.preferences import refuse_null_prompt, without_other_answers
from converters.sources.forms.recognition import recognize
from converters.sources.forms.rejected import REJECTED
from converters.sources.forms.responses import may_be_request, with_input_as_messages
from converters.sources.forms.seed_tasks import instances_of, is_seed_task
from converters.sources.forms.table import KNOWN_FIELDS
from converters.sources.forms.tokenised import TokenisedReader, TokenRules
from converters.sources.forms.turn_lists import TurnList, as_record
from converters.sources.forms.turns import TurnReader
from converters.sources.forms.usage import Accounting, FieldUsage, is_metadata_of
from converters.sources.images import ImageLoader, image_field, is_visual, listed_images
from converters.sources.leftovers import is_empty, is_prose

_DIALOGUE_ID = re.compile(r"(conv|conversation|dialog|dialogue|session|thread|chat)[_ -]?id")
_MAYBE_ABSENT = {type(None), float}
_MOST_CHOICES = 1000


@dataclass(slots=True)
class _FieldChoice:
    """The form and its fields, as far as they follow from the names of a record's fields."""

    form: Form
    withheld: list[str]  # the form is offered all other fields
    optional: list[str]  # of the offered ones
    own: list[str]  # the record's fields that the offered ones are, or are parts of
    others: list[str]
    others_are_metadata: bool
    dialogue_id: str | None
    may_wrap: bool  # other records, or turns under another name
    usage: FieldUsage  # if the others are metadata, and the form takes all that it is offered


class RecordReader:
    def __init__(
        self,
        source: Source,
        turn_reader: type[TurnReader] = TurnReader,
        images: ImageLoader | None = None,
        expects_images: bool = False,
        reads_pairs: bool = False,
        token_rules: TokenRules | None = None,
    ) -> None:
        """Without `token_rules`, it reads only text."""
        self._images, self._expects_images = images or ImageLoader(Path()), expects_images
        self._turns, self._forced = turn_reader(source, reads_pairs), source.form
        self._leftovers, self._only_named = self._turns.leftovers, source.llama_factory
        self._named: dict[str, str] = {
            slot: name for slot, name in source.fields.items() if slot not in ("role", "content")
        }
        self._accounting = Accounting(source, self._named, self._turns)
        self._named_roots, self._filtered = self._accounting.named_roots, self._accounting.filtered
        self._source, self._last_dialogue = source, cast(object, None)
        self.slots_found: set[str] = set()  # so that a misspelt optional field is noticed
        self._choices: dict[tuple[str, ...], _FieldChoice] = {}
        self.tokenised = TokenisedReader(source, self._named_roots, self._filtered)
        self._token_rules = token_rules

    def check_header(self, names: list[str]) -> None:
        """Raise unless a table with these columns holds records of a known form."""
        fields = self._renamed(dict.fromkeys(names, ""))
        if IDS in fields and self.tokenised.fits(names):
            return
        if is_seed_task(fields):
            fields["output"] = ""
        read = recognize(fields, self._named, self._forced).read
        is_rare_name = isinstance(read, TurnList) and read.field not in TURN_LISTS  # as `contents`
        if is_rare_name and len(names) == 1 and not self._forced:
            raise MalformedRecord(f"{listed(names)} may be a title")

    def may_read(self, column: str) -> bool:
        """False if no form, named field or filter can need this column of a table."""
        name = fold(column)
        is_known = name in KNOWN_FIELDS or bool(_DIALOGUE_ID.fullmatch(name))
        is_known = is_known and name not in self._leftovers.ignored
        return is_known or name in self._named_roots or name in self._filtered

    def entries(self, record: Any) -> list[Any]:
        """Most records hold one item. A seed task or a packed row holds several."""
        if not isinstance(record, dict):
            if isinstance(record, MalformedRecord):
                raise record
            if isinstance(record, MockTokens):
                return [(record, FieldUsage("mock"))]
            if not isinstance(record, list):
                raise wrong_kind("record", record, "an object")
            record = as_record(record, self._source)
        is_complete = _MAYBE_ABSENT.isdisjoint(map(type, record.values()))
        choice = self._choices.get(tuple(record))
        if is_complete and choice and not (self._named or choice.may_wrap):
            return [record]  # these names are known to be folded already
        fields = self._renamed(record)
        rules = self._token_rules
        if rules and (IDS in fields or self._forced) and self.tokenised.fits(record):
            return self.tokenised.read(fields, rules)
        if not is_complete:
            refuse_null_prompt(record, fields)
        if len(self.slots_found) < len(self._named):
            own = set(map(fold, record))
            self.slots_found |= {
                s for s, name in self._named.items() if s in fields or fold(name) in own
            }
        if is_seed_task(fields):
            return instances_of(fields, self._leftovers)
        if may_be_request(fields) and not (self._forced or self._named):
            return [with_input_as_messages(fields)]
        return [fields]

    def _renamed(self, record: Fields) -> Fields:
        """Put each field that the user named under its slot's name, and a namesake aside."""
        fields = self._leftovers.fields_of(record)
        if not self._named:
            return fields
        named = {slot: look_up(folded(record), name) for slot, name in self._named.items()}
        renamed = with_namesakes_aside(fields, named)
        return {name: value for name, value in renamed.items() if not is_absent(value)}

    def item(self, fields: Fields | tuple[Item, FieldUsage]) -> tuple[Item, FieldUsage]:
        if isinstance(fields, tuple):  # ids, which are read already
            return fields
        turns = self._turns
        choice = self._choices.get(tuple(fields)) or self._choose(tuple(fields))
        turns.start_record()
        offered = fields.copy()
        for name in choice.withheld:
            del offered[name]
        own = {name.rstrip(): fields[name] for name in choice.own} if self._named else {**offered}
        item = choice.form.read(offered, turns)
        shown = isinstance(item, Conversation) and is_visual(item, fields, self._expects_images)
        is_verbatim = self._accounting.conservation.is_word_for_word(own, item)
        if (
            is_verbatim
            and choice.others_are_metadata
            and not (offered or self._leftovers.found or turns.notes or shown)
            and not (choice.others and any(map(is_prose, map(fields.get, choice.others))))
        ):
            usage = choice.usage
        else:
            unused = offered | {name: fields[name] for name in choice.others}
            if shown:
                self._leftovers.explained.append(unused.pop(image_field(fields), None))
            usage = self._accounting.usage(item, choice.form, {} if is_verbatim else own, unused)
        if choice.optional or choice.dialogue_id:
            usage = self._completed(usage, choice, fields, offered, item)
        if shown:
            assert isinstance(item, Conversation)
            self._images.attach(item, listed_images(fields))
        return item, usage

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
        unnamed = [name for name in names if name not in self._named]
        if len(self._choices) > _MOST_CHOICES:
            self._choices.clear()
        choice = self._choices[names] = _FieldChoice(
            form,
            [name for name in names if name not in offered],
            [name for name in unnamed if name in offered and name not in (*form.needs, *REJECTED)],
            [name for name in unnamed if name in offered or name.rstrip() in self._named_roots],
            others,
            not self._named and all(is_metadata_of(form, name) for name in others),
            next(filter(_DIALOGUE_ID.fullmatch, others), None),
            is_seed_task(names) or may_be_request(names),
            FieldUsage(form.name, (), tuple(others)),
        )
        return choice

    def _completed(
        self, usage: FieldUsage, choice: _FieldChoice, fields: Fields, not_taken: Fields, item: Item
    ) -> FieldUsage:
        used = [n for n in choice.optional if n not in not_taken and not is_empty(fields[n])]
        grouped_by = ""
        if (name := choice.dialogue_id) and isinstance(value := fields[name], str | int):
            is_same, self._last_dialogue = value == self._last_dialogue and value != "", value
            roles = [m.role for m in item.messages] if isinstance(item, Conversation) else []
            grouped_by = name if is_same and roles.count("user") == 1 else ""
        return FieldUsage(*usage[:4], tuple(used), grouped_by) if used or grouped_by else usage
