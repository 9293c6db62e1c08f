"""An answer that lies beside its prompt: as a text, as turns, or as the whole dialogue again."""

import re
from typing import Any

from converters.core.conversation import Message
from converters.core.errors import MalformedRecord
from converters.sources.containers.chunks import parse_json
from converters.sources.fields import as_text, brief
from converters.sources.forms.turns import ROLE_KEYS, TurnReader

_PYTHON_TURNS = re.compile(r"\[?\{'(role|from|content|value)': ")


def as_turns_if_json(value: Any) -> Any:
    """A table holds turns as JSON text, in a column that could as well hold a plain text."""
    if not (isinstance(value, str) and value.startswith(("[", "{"))):
        return value
    if _PYTHON_TURNS.match(value):
        raise MalformedRecord(
            f"{brief(value)} holds turns as Python writes them, and not as JSON. "
            "Save the table as JSON Lines, or put the column through json.dumps"
        )
    parsed = parse_json(value.encode(errors="surrogatepass"))
    turns = parsed if isinstance(parsed, list) and parsed else [parsed]
    are_turns = all(isinstance(t, dict) and not t.keys().isdisjoint(ROLE_KEYS) for t in turns)
    return parsed if are_turns else value


def answer_turns(title: str, value: Any, turns: TurnReader) -> list[Message]:
    """A text, one turn, or a list of turns."""
    if isinstance(value, dict | list):
        return turns.read(title, [value] if isinstance(value, dict) else value)
    return [Message("assistant", as_text(title, value))]


def continued(prompt: list[Message], rest: list[Message]) -> list[Message]:
    """`rest` follows the prompt, unless it repeats it."""
    said, again = ([(m.role, m.content) for m in messages] for messages in (prompt, rest))
    if again[:1] != said[:1] and rest and rest[0].role == "system":
        again = again[1:]
    return rest if again[: len(said)] == said else prompt + rest
