"""The rejected side of a preference pair: one answer, or a whole dialogue that ends in one."""

from typing import Any

from converters.core.conversation import Message
from converters.core.errors import DroppedRecord
from converters.core.notices import warning
from converters.core.rejects import NO_ANSWER, PROMPTS_DIFFER
from converters.sources.forms.answers import answer_turns, as_turns_if_json, continued
from converters.sources.forms.form import Fields
from converters.sources.forms.turns import TurnReader
from converters.sources.leftovers import is_empty

_REJECTED_LEFT_OUT = warning(
    "rejected_left_out",
    "{count} records hold a preference pair, of which only the prompt and the chosen answer are "
    "kept.",
    "For DPO, pass --target paired. For fine-tuning, pass --ignore-field with the rejected field.",
)

REJECTED = (
    "rejected",
    "rejected_response",
    "rejected_messages",
    "neg_resp",
    "non_preferred_output",
    "bad_target",
)


def take_rejected(fields: Fields, turns: TurnReader, chosen: list[Message]) -> Message | None:
    """Unless pairs are read, it is only counted."""
    if turns.rejected is not None:
        fields.setdefault("rejected", turns.rejected)
    keys = [key for key in REJECTED if isinstance(fields.get(key), str | list | dict)]
    if not turns.reads_pairs:
        if sides := [side for side in map(fields.pop, keys) if not is_empty(side)]:
            turns.leftovers.explained += sides
            turns.notes.append(_REJECTED_LEFT_OUT)
        return None
    key = next((key for key in keys if fields[key] not in ("", [], {})), None)
    if key is None:
        return None
    tools = list(turns.tools)
    rejected = continued(chosen[:-1], _side(key, fields.pop(key), turns), turns)
    if turns.tools != tools:
        raise DroppedRecord(PROMPTS_DIFFER, "its sides have different tools")
    return _last_answer(chosen, rejected)


def trim_rejected(fields: Fields) -> None:
    """Where the chosen answer is trimmed."""
    if isinstance(fields.get("rejected"), str):
        fields["rejected"] = fields["rejected"].strip()


def _side(key: str, value: Any, turns: TurnReader) -> list[Message]:
    if isinstance(value, list) and isinstance(value[0], Message):  # the form has read it
        return value
    return answer_turns(key, as_turns_if_json(value, turns), turns)


def _last_answer(chosen: list[Message], rejected: list[Message]) -> Message:
    if not (chosen and chosen[-1].role == rejected[-1].role == "assistant"):
        raise DroppedRecord(NO_ANSWER, "a side of the pair does not end on an answer")
    prompts = [
        [(m.role, m.content, m.reasoning, m.tool_calls) for m in side[:-1]]
        for side in (chosen, rejected)
    ]
    if prompts[0] != prompts[1]:
        raise DroppedRecord(PROMPTS_DIFFER, "its sides differ before their last answers")
    return rejected[-1]
