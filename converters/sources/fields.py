"""Typed access to a record's fields, with messages that name the field and the remedy."""

from collections.abc import Iterable
from enum import Enum
from typing import Any

from converters.core.conversation import Message, Role
from converters.core.errors import MalformedRecord
from converters.sources.containers.chunks import NotJson, parse_json_text


class Unread(Enum):
    """Stands for a value that no form needs, and that was therefore not decoded."""

    VALUE = "unread"


_KINDS = {dict: "an object", list: "a list", str: "text", bool: "true or false", bytes: "bytes"}
_SWITCHES = frozenset({
    "on", "off", "true", "false", "yes", "no", "enabled", "disabled", "auto", "none", "minimal",
    "low", "medium", "high", "0", "1",
})  # fmt: skip


def is_absent(value: Any) -> bool:
    return value is None or (isinstance(value, float) and value != value)


def fold(name: object) -> str:
    """Field and role names match in any letter case."""
    return str(name).strip().lower()


def folded(record: dict[Any, Any]) -> dict[str, Any]:
    """The fields that are present, under folded names."""
    present = [(fold(key), value) for key, value in record.items() if not is_absent(value)]
    fields = dict(present)
    if len(fields) < len(present):
        raise MalformedRecord(f"two of {listed(record)} differ only in case or spaces. Rename one")
    return fields


def listed(names: Iterable[object]) -> str:
    return ", ".join(brief(name) for name in list(names)[:20]) or "none"


def brief(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def wrong_kind(field: str, value: Any, wanted: str) -> MalformedRecord:
    if is_absent(value):
        return MalformedRecord(f"field '{field}' is missing or null. Give it {wanted}")
    kind = _KINDS.get(type(value), "a number" if isinstance(value, int | float) else "something")
    return MalformedRecord(f"field '{field}' is {kind} ({brief(value)}). Make it {wanted}")


def as_text(field: str, value: Any, default: str | None = None) -> str:
    if isinstance(value, str):
        return value
    if default is not None and is_absent(value):
        return default
    raise wrong_kind(field, value, "text, in quotes")


def is_switch(text: str) -> bool:
    """A setting, as in `"reasoning": "off"`."""
    return len(text) < 12 and fold(text) in _SWITCHES


def only_entry(value: Any) -> Any:
    """A list of one text stands for that text. Qianfan has two such lists around an answer."""
    inner = value
    while isinstance(inner, list) and len(inner) == 1:
        inner = inner[0]
    return inner if isinstance(inner, str) else value


def texts_in_turn(field: str, texts: list[Any], first: Role) -> list[Message]:
    """Two speakers take turns, and the first has the last word."""
    if len(texts) % 2 == 0:
        raise MalformedRecord(
            f"field '{field}' has {len(texts)} texts. Questions and answers take turns in it, "
            "so give it an odd number"
        )
    roles: tuple[Role, Role] = first, "assistant" if first == "user" else "user"
    return [Message(roles[n % 2], as_text(field, text)) for n, text in enumerate(texts)]


def unpacked(field: str, value: Any) -> Any:
    """Tables, and many exports, hold lists and objects as JSON text."""
    if not isinstance(value, str):
        return value
    parsed = parse_json_text(value) if value.strip() else None
    if isinstance(parsed, NotJson):
        raise MalformedRecord(f"field '{field}' holds text ({brief(value)}) that is {parsed}")
    return parsed


def parsed_if_json(value: Any) -> Any:
    """For a field that may as well hold a plain text."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        parsed = parse_json_text(value)
        return parsed if isinstance(parsed, list | dict) else value
    return value


def as_list(field: str, value: Any, optional: bool = False) -> list[Any]:
    value = unpacked(field, value)
    if isinstance(value, list):
        return value
    if optional and is_absent(value):
        return []
    raise wrong_kind(field, value, "a list")


def as_object(field: str, value: Any) -> dict[str, Any]:
    value = unpacked(field, value)
    if isinstance(value, dict):
        return value
    raise wrong_kind(field, value, "an object")


def look_up(record: dict[str, Any], path: str) -> Any:
    """A folded record's field by name, or by a dotted path such as `translation.en`."""
    if fold(path) in record:
        return record[fold(path)]
    value: Any = record
    for step in fold(path).split("."):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            value = folded(value).get(step) if isinstance(value, dict) else None
    return value


def with_namesakes_aside(fields: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """A field that a new one would replace gets a space after its name, and so is left over."""
    return {name + " " * (name in new): value for name, value in fields.items()} | new


def take_first(fields: dict[str, Any], *names: str) -> Any:
    """Takes out the first of these fields that is there."""
    return next((fields.pop(name) for name in names if name in fields), None)
