"""Keeps the search for answers linear in the length of a dialogue.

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


class LikeAnswers:
    """For one dialogue only, so that its labels do not depend on what a worker saw before."""

    def __init__(self) -> None:
        self._found: dict[Hashable, Any] = {}

    def once(self, likeness: Hashable, find: Callable[[], _Found]) -> _Found:
        """Raises DroppedRecord if `find` did."""
        if likeness not in self._found:
            try:
                self._found[likeness] = find()
            except DroppedRecord as error:
                self._found[likeness] = error
        if isinstance(self._found[likeness], DroppedRecord):
            raise self._found[likeness].with_traceback(None)
        found: _Found = self._found[likeness]
        return found


def stretch(number: int) -> int:
    """Each of the first messages has its own. Then all is learned anew when the length doubles."""
    return -number if number < _SHORT else number.bit_length()


def blurred(text: str, messages: list[Message], number: int) -> str:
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
