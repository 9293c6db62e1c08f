"""Forms take the fields that they use out of a record. Whatever is left over is noted here."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from converters.core.conversation import Conversation, Item, Message
from converters.sources.fields import fold, folded

TURN = "turns."  # in front of the name of a field within a turn, a part or a call

_METADATA = re.compile(
    r"(.*[_ .-])?(ids?|uu?id|guid|idx|index|hash|url|time|timestamp|date|lang|language|license)"
    r"|(.*_)?(source|category|dataset|domain|topic|split|subset|version|model|generator)(_name)?"
    r"|(created|updated)(_at)?|tags?|task_(type|name)|author|file(_?name)?|(thought_?)?signature"
    r"|cache_control|schemaversion|encrypted_content|parallel_tool_calls|tool_?choice"
    r"|num_\w+|\w+_(count|length)|__index_level_\d+__|unnamed: \d+|序号|编号|来源|类别|分类"
)
# Within a turn, these can say what its text is: ChatGLM's `metadata` names the tool to call.
_RECORD_METADATA = ("meta", "metadata", "name", "kind", "type", "channel")
_LONGEST_LABEL = 120


class Leftovers:
    """Those of the record that is being read."""

    def __init__(self, ignored: Iterable[str] = ()) -> None:
        self.ignored = {fold(name) for name in ignored}
        self.found: list[tuple[str, Any]] = []
        self.explained: list[Any] = []  # values that the form rewords, or warns of by itself
        self.markers: list[re.Pattern[str]] = []  # at which the form has cut a text into turns

    def fields_of(self, value: dict[Any, Any]) -> dict[str, Any]:
        """A copy to take fields from, without those that the user has set aside."""
        fields = folded(value)
        for name in self.ignored:
            fields.pop(name, None)
        return fields

    def add(self, fields: dict[str, Any], prefix: str = "") -> None:
        for name, value in fields.items():
            if not is_empty(value) and name not in self.ignored:
                self.found.append((prefix + name, value))


def is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) < 8 and value.strip() in ("", "[]", "{}")
    return isinstance(value, list | dict) and not value


@lru_cache(4096)
def is_metadata(name: str) -> bool:
    own = name.rpartition("*.")[2].removeprefix(TURN)
    return name in _RECORD_METADATA or bool(_METADATA.fullmatch(own))


def is_prose(value: Any) -> bool:
    """Too much to be metadata, whatever its field is called."""
    if type(value) is not str or (value.isascii() and " " not in value):
        return False
    is_sentence = value[-1] in "。？！?!" or (value[-1] == "." and value.count(" ") > 3)
    return (is_sentence or len(value) > _LONGEST_LABEL) and not value.startswith(("http", "{", "["))


def message_texts(messages: Iterable[Message]) -> list[str]:
    """As a record gives them: an instruction apart from its input. Some are empty."""
    texts: list[str] = []
    for message in messages:
        texts += message.task or (message.content,)
        texts.append(message.reasoning)
    return texts


def distinct_texts(item: Item) -> set[str]:
    messages = item.messages if isinstance(item, Conversation) else []
    return set(map(str.strip, message_texts(messages)))


def repeats(name: str, value: Any, texts: set[str]) -> bool:
    """Whether a field only says again one of the texts or, as Alpaca's `text`, all of them."""
    if not (isinstance(value, str) and texts):
        return False
    return value.strip() in texts or (name == "text" and all(text in value for text in texts))
