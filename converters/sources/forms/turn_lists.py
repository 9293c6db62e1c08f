"""Records that hold a list of turns, and perhaps the last answer beside it."""

from dataclasses import dataclass
from typing import Any

from converters.core.conversation import Document, Item, Message
from converters.core.errors import DroppedRecord, MalformedRecord
from converters.core.recipe import Source
from converters.core.rejects import NO_ANSWER
from converters.sources.fields import fold
from converters.sources.forms.answer_fields import REASONING, take_reasoning
from converters.sources.forms.answers import answer_turns, are_turns, as_turns_if_json, continued
from converters.sources.forms.dialogue_fields import DIALOGUE_FIELDS, complete_dialogue
from converters.sources.forms.exchanges import is_part_of_a_dialogue
from converters.sources.forms.form import Fields, Form
from converters.sources.forms.names import TURN_LISTS
from converters.sources.forms.turns import TurnReader, turn_keys
from converters.sources.leftovers import distinct_texts, is_empty, repeats

EXCHANGES = "exchanges"  # the form of a bare list of them, and its field
_LAST_ANSWERS = ("chosen", "output", "response", "completion", "answer", "target")


def turn_list(name: str, field: str, title: str | None = None) -> Form:
    others = () if title else TURN_LISTS  # the user has said which one is meant
    may_use = (*DIALOGUE_FIELDS, *_LAST_ANSWERS, *REASONING, *others)
    return Form(name, (field,), TurnList(field, title or field), may_use)


def as_record(turns: list[Any], source: Source) -> dict[str, Any]:
    """For a record that is just a list of turns, or of exchanges."""
    keys = {fold(key) for turn in turns[:3] if isinstance(turn, dict) for key in turn}
    are_exchanges = is_part_of_a_dialogue(keys) and keys.isdisjoint(turn_keys(source)[0])
    is_forced = source.form == EXCHANGES
    usual = EXCHANGES if is_forced or (are_exchanges and not source.form) else "messages"
    return {source.fields.get("conversation", usual): turns}


@dataclass(frozen=True)
class TurnList:
    field: str
    title: str  # the field's name in the record

    def __call__(self, fields: Fields, turns: TurnReader) -> Item:
        value = fields.pop(self.field)
        item: Item
        if text := _pretraining_text(value):
            item = Document(text)
        else:
            messages = turns.read(self.title, value)
            if fields:
                messages = self._only_dialogue(fields, turns, messages)
                messages = _with_last_answer(fields, turns, messages)
            item = complete_dialogue(fields, turns, messages)
        has_chosen = turns.reads_pairs and not is_empty(fields.get("chosen", ""))
        if has_chosen and not repeats("chosen", fields["chosen"], distinct_texts(item)):
            raise DroppedRecord(NO_ANSWER, "its turns end on another answer than 'chosen'")
        return item

    def _only_dialogue(
        self, fields: Fields, turns: TurnReader, messages: list[Message]
    ) -> list[Message]:
        for other in TURN_LISTS:
            value = fields.get(other)
            if isinstance(value, list) or (isinstance(value, str) and value.startswith("[")):
                second = turns.read(other, fields.pop(other))
                if messages and second and second != messages:
                    raise MalformedRecord(
                        f"it has two dialogues, '{self.title}' and '{other}'. "
                        "Name the one to leave out with --ignore-field"
                    )
                messages = messages or second
        return messages


def _pretraining_text(turns: Any) -> str | None:
    """xtuner stores a document as one exchange with no question."""
    if type(turns) is list and len(turns) == 1 and isinstance(turn := turns[0], dict):
        filled = {key: value for key, value in turn.items() if not (value is None or value == "")}
        if "input" in turn and filled.keys() == {"output"} and isinstance(turn["output"], str):
            return turn["output"]
    return None


def _with_last_answer(fields: Fields, turns: TurnReader, messages: list[Message]) -> list[Message]:
    """The last answer may lie beside the turns."""
    keys = [key for key in _LAST_ANSWERS if not is_empty(fields.get(key, ""))]
    if not keys or (len(keys) > 1 and "chosen" not in keys):
        return messages
    value = as_turns_if_json(fields[keys[0]], turns) if "chosen" in keys else fields[keys[0]]
    is_open = bool(messages) and messages[-1].role != "assistant"
    if isinstance(value, list | dict) and ("chosen" in keys or (is_open and are_turns(value))):
        whole = continued(messages, answer_turns(keys[0], value, turns), turns)
    elif is_open and isinstance(value, str):
        whole = [
            *messages,
            Message("assistant", value, reasoning=take_reasoning(fields, REASONING)),
        ]
    else:
        return messages
    if not is_open and whole != messages:
        return messages
    del fields[keys[0]]
    return whole
