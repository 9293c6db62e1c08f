"""Fits tool results to a template: one wrapper each, and the ids and names that it needs."""

import re

import msgspec

from converters.core.conversation import Message, ToolCall
from converters.encoding.templates.jinja import probes
from converters.encoding.templates.jinja.control_strings import TAG
from converters.encoding.templates.jinja.renderer import Dialect, JinjaRenderer

Wrapper = tuple[str, str]


def learn_wrapper(renderer: JinjaRenderer) -> Wrapper | None:
    """The tags that the template puts right before and after a result."""
    rendered = renderer.attempt(probes.with_calls(1))
    found = re.search(rf"({TAG})\s*{probes.RESULTS[0]}\s*({TAG})", rendered)
    return (found[1], found[2]) if found else None


def unwrapped(messages: list[Message], wrapper: Wrapper) -> list[Message]:
    """A result with several wrapped blocks, as in Hermes' data, becomes a result for each."""
    opening, closing = wrapper
    between = re.compile(rf"{re.escape(closing)}\s*{re.escape(opening)}")
    result = []
    for message in messages:
        text = message.content.strip()
        is_wrapped = message.role == "tool" and text.startswith(opening) and text.endswith(closing)
        if not is_wrapped or message.images:
            result.append(message)
            continue
        inner = text.removeprefix(opening).removesuffix(closing)
        blocks = [inner] if message.tool_call_id else between.split(inner)
        result += [msgspec.structs.replace(message, content=b.strip("\r\n")) for b in blocks]
    return result


def linked(messages: list[Message], dialect: Dialect) -> list[Message]:
    """Calls without an id get `call00001` and so on, and results get their call's id or name."""
    result, calls_seen = list(messages), 0
    for number, message in enumerate(messages):
        if not message.tool_calls:
            continue
        calls = list(message.tool_calls)
        for place, reply in _replies(messages, number):
            call, changes = calls[place], {}
            if dialect.needs_call_ids:
                made_up = f"call{calls_seen + place + 1:05}"  # nine signs, as Mistral demands
                link = call.id or (reply and messages[reply].tool_call_id) or made_up
                calls[place] = ToolCall(call.name, call.arguments, link)
                changes["tool_call_id"] = link
            if dialect.needs_result_names:
                changes["name"] = call.name
            if reply:
                missing = {key: v for key, v in changes.items() if not getattr(result[reply], key)}
                result[reply] = msgspec.structs.replace(result[reply], **missing)
        result[number] = msgspec.structs.replace(message, tool_calls=tuple(calls))
        calls_seen += len(calls)
    return result


def _replies(messages: list[Message], number: int) -> list[tuple[int, int | None]]:
    """Each call's place, and the message with its result: by id, else by name, else in order."""
    calls, end = messages[number].tool_calls, number + 1
    while end < len(messages) and messages[end].role == "tool":
        end += 1
    waiting, replies = list(range(number + 1, end)), {}
    for rule in (_same_id, _same_name, _could_answer):
        for place, call in enumerate(calls):
            reply = next((n for n in waiting if rule(call, messages[n])), None)
            if reply and place not in replies:
                replies[place] = reply
                waiting.remove(reply)
    return [(place, replies.get(place)) for place in range(len(calls))]


def _same_id(call: ToolCall, result: Message) -> bool:
    return bool(call.id) and call.id == result.tool_call_id


def _same_name(call: ToolCall, result: Message) -> bool:
    return call.name == result.name and _could_answer(call, result)


def _could_answer(call: ToolCall, result: Message) -> bool:
    return not (call.id and result.tool_call_id)
