"""What every source yields and every template takes."""

from typing import Any, Literal

import msgspec

Role = Literal["system", "user", "assistant", "tool"]


class ToolCall(msgspec.Struct, gc=False):
    name: str
    arguments: dict[str, Any]
    id: str | None = None


class Message(msgspec.Struct, gc=False):
    role: Role
    content: str
    trained: bool = True  # matters for answers only
    tool_calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    name: str | None = None
    tool_call_id: str | None = None
    task: tuple[str, str] | None = None  # instruction and input, for templates that part them


class Conversation(msgspec.Struct, gc=False):
    messages: list[Message]
    tools: list[dict[str, Any]] | None = None


class Document(msgspec.Struct, gc=False):
    """Plain text for continued pretraining."""

    text: str


Sample = Conversation | Document
