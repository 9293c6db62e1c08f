"""A message's content as a list of typed parts: those of OpenAI, Anthropic and LLaMA-Factory."""

import json
from typing import Any

from converters.core.conversation import IMAGE_MARK, Message
from converters.core.errors import DroppedRecord, MalformedRecord
from converters.core.notices import drop_reason
from converters.sources.fields import as_object, as_text, brief, take_first
from converters.sources.forms.calls import read_calls
from converters.sources.leftovers import TURN, Leftovers

UNSUPPORTED = drop_reason(
    "unsupported",
    "they hold audio, video or plugin calls",
    "If the text can stand alone, name the other fields with --ignore-field.",
)

_TEXT = ("text", "input_text", "output_text")
_IMAGE = ("image", "image_url", "input_image")
_REASONING = ("reasoning", "thinking")
_CALL = ("tool_use", "tool_call")


def unsupported_media(what: str) -> DroppedRecord:
    return DroppedRecord(UNSUPPORTED, f"it has {what}, and a row holds only text and images")


def read_parts(message: Message, place: str, parts: list[Any], left: Leftovers) -> list[Message]:
    """Fills `message`. Tool results become messages of their own, where they stand."""
    messages: list[Message] = []
    for number, value in enumerate(parts):
        own = f"{place}[{number}]"
        part = {"text": value} if isinstance(value, str) else left.fields_of(as_object(own, value))
        kind = part.pop("type", "image" if part.get("image") else "text")
        if kind == "tool_result" and message.role != "assistant":
            if message.content:
                messages.append(message)
                message = Message(message.role, "", name=message.name)
            messages.append(_tool_result(own, part, left))
        else:
            _add(message, own, str(kind), part, left)
        left.add(part, TURN)
    return [*messages, message] if message.content or not messages else messages


def _add(message: Message, place: str, kind: str, part: dict[str, Any], left: Leftovers) -> None:
    is_answer = message.role == "assistant"
    if kind in _TEXT:
        message.content += as_text(f"{place}.text", take_first(part, "text", "value"))
    elif kind in _IMAGE:
        message.content += IMAGE_MARK
        message.images += (_image(part),)
    elif kind in _REASONING and is_answer:
        message.reasoning += as_text(f"{place}.{kind}", take_first(part, kind, "value", "text"))
    elif kind in _CALL and is_answer:
        call = part.pop("value") if "value" in part else {k: part.pop(k) for k in list(part)}
        message.tool_calls += read_calls(place, call, left)
    elif kind == "redacted_thinking":
        left.add({kind: part.pop("data", None)}, TURN)
    elif "audio" in kind or "video" in kind:
        raise unsupported_media(f"a part of type {brief(kind)}")
    else:
        raise MalformedRecord(
            f"field '{place}' is of type {brief(kind)}, which a {message.role} message cannot "
            "have. Use text or image parts; in an answer, also reasoning or tool_use"
        )


def _image(part: dict[str, Any]) -> Any:
    """None if the part only marks the place of an image in the record's list."""
    own = [part.pop(key, None) for key in ("image", "image_url", "url", "path", "bytes", "value")]
    source = part.pop("source", None)
    if isinstance(source, dict) and "data" in source:
        source = f"data:;base64,{source['data']}"
    return next(filter(None, [*own, source]), None)


def _tool_result(place: str, part: dict[str, Any], left: Leftovers) -> Message:
    identity = take_first(part, "tool_use_id", "tool_call_id")
    result = Message("tool", "", tool_call_id=None if identity is None else str(identity))
    if not part.get("is_error"):
        part.pop("is_error", None)
    content = take_first(part, "content", "value")
    fill_result(result, f"{place}.content", "" if content is None else content, left)
    return result


def fill_result(result: Message, place: str, value: Any, left: Leftovers) -> None:
    """A tool may return any JSON, which is then its text."""
    if isinstance(value, list) and value and all(map(_is_part, value)):
        read_parts(result, place, value, left)
    elif value is None or isinstance(value, str):
        result.content = as_text(place, value)
    else:
        result.content = json.dumps(value, ensure_ascii=False, default=str)


def _is_part(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    is_image = value.get("type") in _IMAGE and {"source", "image_url"} & value.keys()
    return value.get("type") == "text" or bool(is_image)
