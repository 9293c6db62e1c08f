"""A source's replacements and affixes, applied to its texts before any template."""

import re

from converters.core.conversation import Document, Message, Sample
from converters.core.errors import MindshardError
from converters.core.recipe import Source
from converters.sources.filters import compile_pattern


class Rewriter:
    def __init__(self, source: Source) -> None:
        self._rules = [(compile_pattern(rule.pattern), rule.by) for rule in source.replace]
        self._affixes = source.affixes
        self.is_needed = bool(self._rules or self._affixes)
        try:
            self._replaced("")
        except (re.error, IndexError) as error:
            raise MindshardError(
                f"{source.title}: a replacement's `by` is wrong: {error}."
            ) from error

    def apply(self, sample: Sample) -> None:
        if isinstance(sample, Document):
            sample.text = self._replaced(sample.text)
            return
        for message in sample.messages:
            if message.role == "user":
                self._rewrite_question(message)
                continue
            message.content = self._replaced(message.content)
            if message.role == "assistant" and message.content.strip():  # empty stays empty
                message.content = self._wrapped("answer", message.content)

    def _rewrite_question(self, message: Message) -> None:
        question, context = map(self._replaced, message.task or (message.content, ""))
        question = self._wrapped("question", question)
        if "input" in self._affixes:  # which then say what parts the two, even if it is empty
            message.content, message.task = question + self._wrapped("input", context), None
        elif message.task:
            message.content = f"{question}\n{context}" if question else context
            message.task = question, context
        else:
            message.content = question

    def _replaced(self, text: str) -> str:
        for pattern, by in self._rules:
            text = pattern.sub(by, text)
        return text

    def _wrapped(self, part: str, text: str) -> str:
        before, after = self._affixes.get(part, ("", ""))  # type: ignore[call-overload]
        return f"{before}{text}{after}"
