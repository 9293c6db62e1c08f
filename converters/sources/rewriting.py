"""A source's replacements, system text and affixes, applied to its texts before any template."""

import re
from typing import Any

from converters.core.conversation import Conversation, Document, Item, Message
from converters.core.errors import MindshardError
from converters.core.recipe import Source
from converters.sources.filters import compile_pattern

_BLANK_LINES = re.compile(r"\A\s*[\r\n]")


class Rewriter:
    def __init__(self, source: Source) -> None:
        self._rules = [(compile_pattern(rule.pattern), rule.by) for rule in source.replace]
        self._affixes, self._system = source.affixes, source.system
        try:
            self._replaced("")
        except (re.error, IndexError) as error:
            raise MindshardError(
                f"{source.title}: a replacement's `by` is wrong: {error}."
            ) from error

    def replace(self, item: Item) -> None:
        if isinstance(item, Document):
            item.text = self._replaced(item.text)
        for message in item.every_message() if isinstance(item, Conversation) else []:
            if message.task:
                message.set_task(*map(self._replaced, message.task))
            else:
                message.content = self._replaced(message.content)
            message.reasoning = message.reasoning and self._replaced(message.reasoning)
            for call in message.tool_calls:
                call.arguments = self._within(call.arguments)
        if isinstance(item, Conversation) and item.tools:
            # Names and types stay, since calls and templates refer to them.
            item.tools = self._within(item.tools, ("name", "type", "required"))

    def _within(self, value: Any, kept_keys: tuple[str, ...] = (), key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: self._within(inner, kept_keys, name) for name, inner in value.items()}
        if isinstance(value, list):
            return [self._within(inner, kept_keys, key) for inner in value]
        return self._replaced(value) if isinstance(value, str) and key not in kept_keys else value

    def trim_answers(self, item: Item) -> None:
        """The first line with words keeps its indentation."""
        for message in item.every_message() if isinstance(item, Conversation) else []:
            if message.role == "assistant":
                message.content = _BLANK_LINES.sub("", message.content)
                message.reasoning = _BLANK_LINES.sub("", message.reasoning)

    def add_system(self, item: Item) -> None:
        """A blank system text counts as none."""
        if isinstance(item, Conversation) and self._system:
            turns = [m for m in item.messages if m.role != "system" or m.content.strip()]
            if all(message.role != "system" for message in turns):
                item.messages = [Message("system", self._system), *turns]

    def add_affixes(self, item: Item) -> None:
        for message in item.every_message() if isinstance(item, Conversation) else []:
            if message.role == "assistant" and message.content.strip():  # empty stays empty
                message.content = self._wrapped("answer", message.content)
            elif message.role == "user":
                question, context = message.task or (message.content, "")
                question = self._wrapped("question", question)
                if "input" in self._affixes:  # which then part the two, even if it is empty
                    question, context = question + self._wrapped("input", context), ""
                message.set_task(question, context)

    def _replaced(self, text: str) -> str:
        for pattern, by in self._rules:
            text = pattern.sub(by, text)
        return text

    def _wrapped(self, part: str, text: str) -> str:
        before, after = self._affixes.get(part, ("", ""))  # type: ignore[call-overload]
        return f"{before}{text}{after}"
