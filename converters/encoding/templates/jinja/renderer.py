"""Runs a chat template in Jinja's sandbox, with the environment that transformers gives it."""

import re
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NoReturn

import jinja2

from converters.core.conversation import IMAGE_MARK, Conversation, Message
from converters.core.errors import DroppedRecord, MindshardError
from converters.core.recipe import SET_BY_THE_RECORD
from converters.encoding.templates.base import not_renderable
from converters.encoding.templates.jinja.keywords import keywords_of
from converters.encoding.templates.jinja.sandbox import Sandbox, to_json

_REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")  # transformers fills them in too


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


@dataclass(frozen=True)
class Dialect:
    """How a template wants its messages."""

    content_as_parts: bool = False  # it iterates over a list of typed parts
    no_tools: list[dict[str, Any]] | None = None  # what it gets for a conversation without tools
    arguments_as_text: bool = False  # it pastes a call's arguments in as they are
    omits_empty_content: bool = False  # it shows calls only in a message without content
    needs_call_ids: bool = False
    needs_result_names: bool = False


class JinjaRenderer:
    def __init__(self, name: str, source: str, variables: dict[str, Any], date: datetime) -> None:
        self.name, self.source, sandbox = name, source, Sandbox()
        helpers = {"raise_exception": _refuse, "strftime_now": date.strftime}
        self._variables = {**sandbox.globals, **helpers, "documents": None, **variables}
        try:
            parsed = sandbox.parse(source)
            self.keywords = keywords_of(parsed)
            names = {name.name for name in parsed.find_all(jinja2.nodes.Name) if name.ctx == "load"}
            self.variables = frozenset(names - SET_BY_THE_RECORD)
            self._template = sandbox.from_string(parsed)
        except jinja2.TemplateSyntaxError as error:
            raise MindshardError(f"Template {name}, line {error.lineno}: {error}") from error
        self.dialect = Dialect()

    def with_dialect(self, **changes: Any) -> "JinjaRenderer":
        other = copy(self)
        other.dialect = replace(self.dialect, **changes)
        return other

    def with_arguments(self, arguments: dict[str, Any]) -> "JinjaRenderer":
        other = copy(self)
        other._variables = self._variables | arguments
        return other

    def attempt(self, conversation: Conversation, generation_prompt: bool = False) -> str:
        """Empty if the template refuses it."""
        try:
            return self.render(conversation, generation_prompt)
        except DroppedRecord:
            return ""

    def render(self, conversation: Conversation, generation_prompt: bool = False) -> str:
        record = self.record(conversation)
        try:
            return self.run(self._template, record, generation_prompt)
        except Exception as error:  # a template is a program, and can fail in any way
            raise not_renderable(f"the template refuses it: {error}") from error

    def record(self, conversation: Conversation) -> dict[str, Any]:
        """The variables that hold the conversation."""
        return {
            "messages": [self._as_dict(message) for message in conversation.messages],
            "tools": conversation.tools or self.dialect.no_tools,
        }

    def run(self, template: jinja2.Template, record: dict[str, Any], prompts: bool = False) -> str:
        variables = self._variables | record | {"add_generation_prompt": prompts}
        output = template.root_render_func(template.new_context(variables, shared=True))
        return template.environment.concat(output)

    def _as_dict(self, message: Message) -> dict[str, Any]:
        fields: dict[str, Any] = {"role": message.role, "content": message.content}
        if message.images:
            pieces = re.split(f"({IMAGE_MARK})", message.content)
            fields["content"] = [
                {"type": "image"} if piece == IMAGE_MARK else {"type": "text", "text": piece}
                for piece in filter(None, pieces)
            ]
        elif self.dialect.content_as_parts:
            fields["content"] = [{"type": "text", "text": message.content}]
        if message.reasoning:
            fields |= dict.fromkeys(_REASONING_KEYS, message.reasoning)
        if message.name is not None:
            fields["name"] = message.name
        if message.tool_call_id is not None:
            fields["tool_call_id"] = message.tool_call_id
        if message.tool_calls and self.dialect.omits_empty_content and not message.content.strip():
            del fields["content"]
        for call in message.tool_calls:
            arguments = (
                to_json(call.arguments) if self.dialect.arguments_as_text else call.arguments
            )
            entry = {"type": "function", "function": {"name": call.name, "arguments": arguments}}
            fields.setdefault("tool_calls", []).append(
                entry if call.id is None else {"id": call.id} | entry
            )
        return fields
