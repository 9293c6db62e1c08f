"""Small dialogues of placeholders. How a template renders them shows what it expects."""

from typing import Any

from converters.core.conversation import Conversation, Message, Role, ToolCall
from converters.encoding.templates.jinja.skeleton import placeholder


def dialogue(*roles: Role) -> Conversation:
    """Message n is placeholder n."""
    return Conversation([Message(role, placeholder(n)) for n, role in enumerate(roles)])


def gap_after(rendered: str, mark: str, following: str = "") -> str:
    """The text from `mark` to `following`, or to the end."""
    rest = rendered.partition(mark)[2]
    return rest.partition(following)[0] if following else rest


TWO_ROUNDS = dialogue("user", "assistant", "user", "assistant")
QUESTION = dialogue("user")
Q1, A1, Q2, A2 = map(placeholder, range(4))
NAMES, VALUES, RESULTS = ([placeholder(start + n) for n in range(2)] for start in (10, 20, 30))
KEY = "probe_key"
_PARAMETERS = {
    "type": "object",
    "properties": {KEY: {"type": "string", "description": "Any text"}},
    "required": [KEY],
}
TOOLS: list[dict[str, Any]] = [
    {"type": "function", "function": {"name": n, "description": "Any", "parameters": _PARAMETERS}}
    for n in ("first", "second")
]


def with_calls(count: int, ids: bool = True, names: bool = True) -> Conversation:
    """Q1, a turn with `count` calls, their results, and A2."""
    links = [str(n + 1) * 9 if ids else None for n in range(count)]  # Mistral demands nine signs
    calls = tuple(ToolCall(NAMES[n], {KEY: VALUES[n]}, link) for n, link in enumerate(links))
    results = [
        Message("tool", RESULTS[n], tool_call_id=link, name=NAMES[n] if names else None)
        for n, link in enumerate(links)
    ]
    turns = [Message("assistant", "", tool_calls=calls), *results, Message("assistant", A2)]
    return Conversation([*QUESTION.messages, *turns], TOOLS)


FINAL_CALL = Conversation(with_calls(1).messages[:2], TOOLS)
