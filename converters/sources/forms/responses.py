"""OpenAI's Responses: calls, their results and reasoning are items beside the messages."""

from collections.abc import Collection
from typing import Any

from converters.core.conversation import Message
from converters.sources.fields import as_list, as_object, as_text
from converters.sources.forms.answer_fields import take_weight
from converters.sources.forms.calls import read_calls
from converters.sources.forms.form import Fields
from converters.sources.forms.names import PREFERRED_ANSWERS, QUESTIONS, TURN_LISTS
from converters.sources.forms.parts import read_result
from converters.sources.leftovers import Leftovers

ITEM_TYPES = ("function_call", "function_call_output", "reasoning")
_OTHER_FORMS = frozenset((*TURN_LISTS, *QUESTIONS, *PREFERRED_ANSWERS, "text"))


def read_item(place: str, fields: dict[str, Any], leftovers: Leftovers) -> Message:
    kind = fields.pop("type")
    if kind == "function_call_output":
        return read_result(place, fields, leftovers)
    answer = Message("assistant", "", take_weight(place, fields))
    if kind == "function_call":
        call = {key: fields.pop(key) for key in ("call_id", "name", "arguments") if key in fields}
        answer.tool_calls = read_calls(place, call, leftovers)
    else:  # a summary stands in where the reasoning itself is not given
        key = "content" if fields.get("content") else "summary"
        parts = as_list(f"{place}.{key}", fields.pop(key, None), optional=True)
        texts = (as_object(f"{place}.{key}", part).get("text") for part in parts)
        answer.reasoning = "\n\n".join(as_text(f"{place}.{key}.text", text) for text in texts)
    return answer


def added_by(item: Message, before: list[Message]) -> list[Message]:
    """Reasoning is no turn of its own if it is encrypted, or goes on from the item before."""
    if item.role != "assistant" or item.tool_calls:
        return [item]
    if item.reasoning and before and before[-1].reasoning:
        last = before[-1]
        if not (last.content or last.tool_calls) and last.trained == item.trained:
            last.reasoning += f"\n\n{item.reasoning}"
            return []
    return [item] if item.reasoning or not item.trained else []


def may_be_request(names: Collection[str]) -> bool:
    return "input" in names and _OTHER_FORMS.isdisjoint(names)


def with_input_as_messages(fields: Fields) -> Fields:
    """If it has turns in `input`, as Nemotron's sets do too, or items in `output`."""
    if not (_are_objects(fields["input"]) or _are_items(fields.get("output"))):
        return fields
    if isinstance(fields["input"], str):
        fields = fields | {"input": [{"role": "user", "content": fields["input"]}]}
    names = {"input": "messages"} | ({} if "system" in fields else {"instructions": "system"})
    return {names.get(name, name): value for name, value in fields.items()}


def _are_objects(value: Any) -> bool:
    return type(value) is list and bool(value) and type(value[0]) is dict


def _are_items(value: Any) -> bool:
    return _are_objects(value) and value[0].get("type") in ("message", *ITEM_TYPES)
