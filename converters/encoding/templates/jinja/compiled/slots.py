"""A dialogue's shape, which a trace takes as given, and its slots, which may hold anything."""

from collections.abc import Callable
from typing import Any

_FIXED = ("role", "type")
_OPENED = ("messages", "tool_calls", "function")


def with_slots(record: dict[str, Any], replaced: Callable[[Any], Any]) -> dict[str, Any]:
    """A copy of a template's `messages` and `tools`, with each slot replaced, in a fixed order.

    The slots are each text, name and id, the arguments of each call, and each tool.
    """

    def copied(key: str, value: Any) -> Any:
        if key in _FIXED or value is None:
            return value
        if key == "tools":
            return [replaced(tool) for tool in value]
        if key not in _OPENED and not (key == "content" and type(value) is list):
            return replaced(value)
        if type(value) is list:
            return [with_slots(member, replaced) for member in value]
        return with_slots(value, replaced)

    return {key: copied(key, value) for key, value in record.items()}
