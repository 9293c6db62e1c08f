"""A conversation with a placeholder for every text, to see where a template puts each."""

import re
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import msgspec

from converters.core.conversation import IMAGE_MARK, Conversation, Message, ToolCall
from converters.encoding.templates.jinja.control_strings import alternation

# Digits pass through any filter unchanged, and can stand for a number too.
PLACEHOLDER = re.compile(r"90817263(\d{7})4455")
_ENDS_REASONING = re.compile(r"\W/.*think", re.IGNORECASE)

PartKind = Literal["text", "reasoning", "name", "argument", "null", "tool"]


def placeholder(number: int) -> str:
    return f"90817263{number:07}4455"


class ConversationPart(NamedTuple):
    """What a placeholder stands for."""

    kind: PartKind
    message: int  # -1 in a tool definition
    text: str  # empty for a number, which has several spellings
    call: int = 0


class Skeleton:
    """Placeholder n stands for `parts[n]`.

    The keywords that a template looks for stay in place, so it takes the same branches as it does
    for the real texts, and whatever it cuts off at `</think>` is a part of its own.
    """

    def __init__(self, conversation: Conversation, separators: re.Pattern[str]) -> None:
        self._separators = separators
        self.parts: list[ConversationPart] = []
        # Parameter names and choices, which stay too: templates treat some of them apart.
        self.tool_words: list[str] = []
        messages = [self._message(*entry) for entry in enumerate(conversation.messages)]
        tools = conversation.tools and [self._schema(tool, "") for tool in conversation.tools]
        self.conversation = Conversation(messages, tools, conversation.is_visual)

    def _placeholder(self, kind: PartKind, message: int, text: str, call: int = 0) -> str:
        self.parts.append(ConversationPart(kind, message, text, call))
        return placeholder(len(self.parts) - 1)

    def _message(self, number: int, message: Message) -> Message:
        is_answer = message.role == "assistant"
        return msgspec.structs.replace(
            message,
            reasoning=self._text(number, message.reasoning, "reasoning", is_answer),
            content=self._text(number, message.content, "text", is_answer),
            tool_calls=tuple(self._call(number, *entry) for entry in enumerate(message.tool_calls)),
            images=(None,) * len(message.images),
            task=None,
        )

    def _text(self, number: int, text: str, kind: PartKind, is_answer: bool) -> str:
        if not text.strip():
            return text
        pieces = self._separators.split(text)
        # An answer needs a placeholder to be found, even if it is all keywords.
        if len(pieces) == 1 or (is_answer and not "".join(pieces[::2]).strip()):
            return self._placeholder(kind, number, text)
        reasoning = _inline_reasoning(pieces) if is_answer else range(0)
        for place in range(0, len(pieces), 2):
            if words := pieces[place].strip():
                mark = self._placeholder("reasoning" if place in reasoning else kind, number, words)
                pieces[place] = pieces[place].replace(words, mark, 1)
        return "".join(pieces)

    def _call(self, number: int, place: int, call: ToolCall) -> ToolCall:
        def hidden_key(key: Any, value: Any) -> Any:
            return self._placeholder("null", number, "", place) if value is None else hidden(key)

        def hidden(value: Any) -> Any:
            if isinstance(value, dict):
                return {hidden_key(*entry): hidden(entry[1]) for entry in value.items()}
            if isinstance(value, list):
                return [hidden(inner) for inner in value]
            if isinstance(value, str) and value.strip():
                return self._placeholder("argument", number, value, place)
            if type(value) in (int, float) and value:  # a template may skip what is zero or empty
                return int(self._placeholder("argument", number, "", place))
            return value

        name = self._placeholder("name", number, call.name, place)
        return ToolCall(name, hidden(call.arguments), call.id)

    def _schema(self, value: Any, path: str) -> Any:
        """`path` is the last two keys that lead to the value."""
        key = path.rpartition(".")[2]
        if isinstance(value, dict):
            if key == "properties":
                self.tool_words += map(str, value)
            return {name: self._schema(inner, f"{key}.{name}") for name, inner in value.items()}
        if isinstance(value, list):
            return [self._schema(inner, path) for inner in value]
        if isinstance(value, str) and value.strip():
            if key == "description" or path == "function.name":
                return self._placeholder("tool", -1, value)
            if key == "enum":
                self.tool_words.append(value)
        return value


def separators_of(keywords: Iterable[str]) -> re.Pattern[str]:
    return re.compile(f"({alternation([*keywords, IMAGE_MARK])})")


def _inline_reasoning(pieces: list[str]) -> range:
    """The places before the first `</think>`, from its `<think>` if there is one."""
    end = next((n for n in range(1, len(pieces), 2) if _ENDS_REASONING.match(pieces[n])), 0)
    opening = pieces[end].replace("/", "") if end else None
    return range(next((n for n in range(1, end, 2) if pieces[n] == opening), 0), end)
