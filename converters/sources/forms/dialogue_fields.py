"""What any dialogue may have beside its turns: a history, a system text, tools, a verdict."""

import re
from typing import Any

from converters.core.conversation import Conversation, Message
from converters.core.errors import DroppedRecord
from converters.core.notices import drop_reason, warning
from converters.sources.fields import (
    as_list,
    as_object,
    as_text,
    brief,
    fold,
    parsed_if_json,
    wrong_kind,
)
from converters.sources.forms.calls import read_tools
from converters.sources.forms.form import Fields
from converters.sources.forms.parts import read_parts, unsupported_media
from converters.sources.forms.rejected import REJECTED, take_rejected
from converters.sources.forms.turns import TurnReader
from converters.sources.leftovers import is_empty

_SYSTEM_OVERRIDDEN = warning(
    "system_overridden",
    "{count} records have both a system turn and a system column. As in LLaMA-Factory, only the "
    "turn is used.",
    "Remove one of the two.",
)
_UNDESIRABLE = drop_reason(
    "undesirable",
    "labelled as an answer to avoid",
    "--filter 'label == true' leaves them out quietly. If the label means something else, pass "
    "--ignore-field label.",
)

SYSTEM_FIELDS = (
    "system",
    "system_prompt",
    "system_message",
    "meta_instruction",
    "systeminstruction",
    "system_instruction",
)
TOOL_FIELDS = ("tools", "functions", "toolconfig")
_PARTS_AS_JSON = re.compile(
    r'(\{\s*("role":\s*"\w*",\s*)?"parts":\s*)?\[\s*\{\s*("type":\s*"text",\s*)?"text":'
)
_VERDICTS = ("label", "kto_tag")
_MEDIA = ("audios", "videos", "audio", "video")
_TEMPLATE_ARGS, _THINKING = "chat_template_kwargs", "enable_thinking"
DIALOGUE_FIELDS = (
    "history",
    *TOOL_FIELDS,
    *SYSTEM_FIELDS,
    *_VERDICTS,
    *_MEDIA,
    *REJECTED,
    _TEMPLATE_ARGS,
    _THINKING,
)


def complete_dialogue(fields: Fields, turns: TurnReader, messages: list[Message]) -> Conversation:
    if not (fields or turns.tools or turns.rejected):
        return Conversation(messages)
    _check_verdict(fields, turns.names_label)
    _check_media(fields, messages)
    rejected = take_rejected(fields, turns, messages)
    if "history" in fields:
        start = int(bool(messages) and messages[0].role == "system")
        messages = messages[:start] + _history(fields, turns) + messages[start:]
    system = _system(fields, turns)
    opening = [(message.role, message.content.strip()) for message in messages[:1]]
    if system.strip() and opening != [("system", system.strip())]:
        if turns.has_one_system and messages and messages[0].role == "system":
            turns.notes.append(_SYSTEM_OVERRIDDEN)
            turns.leftovers.explained.append(system)
        else:
            messages.insert(0, Message("system", system))
    tools, arguments = _tools(fields, turns), _template_args(fields)
    return Conversation(messages, tools or None, rejected=rejected, template_args=arguments)


def _tools(fields: Fields, turns: TurnReader) -> list[dict[str, Any]]:
    key = "functions" if is_empty(fields.get("tools", "")) else "tools"
    tools = read_tools(key, fields.pop(key, None), turns.leftovers)
    if "toolconfig" in fields:  # Bedrock's has the tools
        config = turns.leftovers.fields_of(as_object("toolConfig", fields.pop("toolconfig")))
        tools += read_tools("toolConfig.tools", config.pop("tools", None), turns.leftovers)
        turns.leftovers.add(config)
    return tools + [tool for tool in turns.tools if tool not in tools]


def _template_args(fields: Fields) -> dict[str, Any] | None:
    """Arrow gives every record the keys of all others, as nulls."""
    value = fields.pop(_TEMPLATE_ARGS, "")
    given = {} if is_empty(value) else dict(as_object(_TEMPLATE_ARGS, value))
    if fold(fields.get(_THINKING)) in ("true", "false") and given.get(_THINKING) is None:
        given[_THINKING] = fold(fields.pop(_THINKING)) == "true"
    for key, value in given.items():
        if isinstance(value, str) and fold(value) in ("true", "false"):
            raise wrong_kind(f"{_TEMPLATE_ARGS}.{key}", value, "true or false, without quotes")
    return {str(key): value for key, value in given.items() if value is not None} or None


def _check_verdict(fields: Fields, names_label: bool) -> None:
    """KTO data marks the answers to avoid. Any other label, such as a class, is left over."""
    for key in _VERDICTS:
        value = fields.get(key)
        verdict = fold(value) if isinstance(value, bool | str) else None  # a table has only text
        if (names_label or key == "kto_tag") and value in (0, 1, "0", "1"):
            verdict = "true" if value in (1, "1") else "false"
        if verdict == "false":
            raise DroppedRecord(_UNDESIRABLE, f"its '{key}' is {brief(value)}")
        if verdict == "true":
            del fields[key]


def _check_media(fields: Fields, messages: list[Message]) -> None:
    for key in _MEDIA:
        is_list = key.endswith("s")  # a single one may just say where the text came from
        if not is_empty(fields.get(key, "")) and (
            is_list or any(f"<{key}>" in message.content for message in messages)
        ):
            raise unsupported_media(f"the field '{key}'")


def _system(fields: Fields, turns: TurnReader) -> str:
    key = next((key for key in SYSTEM_FIELDS if not is_empty(fields.get(key, ""))), "system")
    value = fields.pop(key, None)
    if isinstance(value, str) and _PARTS_AS_JSON.match(value):  # in a table
        value = parsed_if_json(value)
    if isinstance(value, dict) and "parts" in value:  # Gemini's turn
        value = value["parts"]
    if isinstance(value, list):
        return read_parts(Message("system", ""), key, value, turns.leftovers)[0].content
    return as_text(key, value, "")


def _history(fields: Fields, turns: TurnReader) -> list[Message]:
    history = as_list("history", fields.pop("history"), optional=True)
    if history and isinstance(history[0], dict):
        return turns.read("history", history)
    messages = []
    for number, pair in enumerate(history):
        field = f"history[{number}]"
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise wrong_kind(field, pair, "a list of one question and one answer")
        messages.append(Message("user", as_text(field, pair[0])))
        messages.append(Message("assistant", as_text(field, pair[1])))
    return messages
