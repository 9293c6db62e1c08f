"""Shares what is learned among similar answers, so that a long dialogue takes linear time.

Some things about an answer are learned by rendering all that precedes it. Doing so for every answer
would be quadratic, so one answer of a long dialogue stands for the others that are like it.
"""

import re
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from converters.core.conversation import Message
from converters.core.errors import DroppedRecord

_Found = TypeVar("_Found")
_SHORT = 32  # messages
_SHORTEST_ID = 4  # a shorter one may be a part of the template's own words
_DIGIT = re.compile(r"\d")


class AnswerCache:
    """For one dialogue only, so that its labels do not depend on what a worker saw before."""

    def __init__(self) -> None:
        self._found: dict[Hashable, Any] = {}

    def get_or_find(self, key: Hashable, find: Callable[[], _Found]) -> _Found:
        """Calls `find` once for each key. Raises DroppedRecord if that did."""
        if key not in self._found:
            try:
                self._found[key] = find()
            except DroppedRecord as error:
                self._found[key] = error
        if isinstance(self._found[key], DroppedRecord):
            raise self._found[key].with_traceback(None)
        found: _Found = self._found[key]
        return found


def position_bucket(number: int) -> int:
    """Each of the first messages has its own bucket. Then one begins whenever `number` doubles."""
    return -number if number < _SHORT else number.bit_length()


def without_digits_and_ids(text: str, messages: list[Message], number: int) -> str:
    """Text near message `number`, with one sign in place of digits and of call ids."""
    first, last = number - 1, number + 1
    while first > 0 and messages[first].role == "tool":
        first -= 1
    while last < len(messages) and messages[last].role == "tool":
        last += 1
    for message in messages[max(first, 0) : last]:
        for link in (message.tool_call_id, *(call.id for call in message.tool_calls)):
            if link and len(link) >= _SHORTEST_ID:
                text = text.replace(link, "\0" * len(link))
    return _DIGIT.sub("\0", text)
