"""Reads one record as if the user had passed some more options."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec

from converters.core.conversation import Conversation, Document, Item
from converters.core.recipe import Source
from converters.core.soundness import CALL_AS_TEXT, flaws_of
from converters.sources.forms.reader import RecordReader

ReaderFactory = Callable[[Source], RecordReader]
_LONGEST_OPTION = 80
_USUAL_ORDER = {
    *(("start", "system"), ("start", "user"), ("system", "user"), ("assistant", "user")),
    *((before, after) for before in ("user", "tool") for after in ("assistant", "call")),
    *(("call", "tool"), ("tool", "tool")),
}


@dataclass(frozen=True)
class Options:
    fields: dict[str, str] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    ignored: tuple[str, ...] = ()
    form: str | None = None

    def added_to(self, source: Source) -> Source:
        return msgspec.structs.replace(
            source,
            fields={**source.fields, **self.fields},
            roles={**source.roles, **self.roles},
            ignore_fields=[*source.ignore_fields, *self.ignored],
            form=self.form or source.form,
        )

    def _flags(self) -> list[tuple[str, str]]:
        return [
            *(("--form", form) for form in [self.form] if form),
            *(("--field", f"{slot}={name}") for slot, name in self.fields.items()),
            *(("--role", f"{name}={role}") for name, role in self.roles.items()),
            *(("--ignore-field", name) for name in self.ignored),
        ]

    @property
    def can_be_typed(self) -> bool:
        return all(
            value.isprintable() and len(value) <= _LONGEST_OPTION and value.count("=") < 2
            for _, value in self._flags()
        )

    def __len__(self) -> int:
        return len(self._flags())

    def __str__(self) -> str:
        return " ".join(f"{flag} {shlex.quote(value)}" for flag, value in self._flags())


class Trial(NamedTuple):
    items: list[Item]
    form: str
    unused: set[str]
    warnings: set[str]  # their codes

    def is_sound(self, reads_pairs: bool) -> bool:
        return bool(self.items) and all(_is_sound(item, reads_pairs) for item in self.items)

    @property
    def penalty(self) -> tuple[int, int, int]:
        """The lower, the likelier that the record was meant so."""
        return self._turns_out_of_order(), len(self.unused), len(self.warnings)

    def _turns_out_of_order(self) -> int:
        dialogues = (item.messages for item in self.items if isinstance(item, Conversation))
        return sum(
            step not in _USUAL_ORDER
            for messages in dialogues
            for step in pairwise(["start", *("call" if m.tool_calls else m.role for m in messages)])
        )


def trial_of(record: Any, reader: RecordReader) -> Trial:
    """Raises what a conversion would."""
    read = [reader.item(entry) for entry in reader.entries(record)]
    usages = [usage for _, usage in read]
    return Trial(
        [item for item, _ in read],
        usages[0].form,
        {name for usage in usages for name in usage.unused},
        {note.code for usage in usages for note in usage.notes},
    )


def _is_sound(item: Item, reads_pairs: bool) -> bool:
    """A question, and after it an answer to train, with no call in its text. Or a document."""
    if not isinstance(item, Conversation):
        return isinstance(item, Document) and bool(item.text.strip()) and not reads_pairs
    roles = [message.role for message in item.messages]
    after_question = item.messages[roles.index("user") :] if "user" in roles else []
    return (
        any(
            message.role == "assistant" and (message.content.strip() or message.tool_calls)
            for message in after_question
        )
        and (item.rejected is not None or not reads_pairs)
        and CALL_AS_TEXT not in flaws_of(item)
    )
