"""Finds and counts the parts of a conversation that a template leaves out.

The skeleton shows which parts a template leaves out, and where it puts the others. The real
rendering is then checked in those places, since a template can also shorten a text.
"""

import json
import re
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from converters.core.conversation import Conversation
from converters.core.notices import Notice
from converters.encoding.templates.base import (
    REASONING_LEFT_OUT,
    TEXT_LEFT_OUT,
    TOOLS_LEFT_OUT,
    not_renderable,
)
from converters.encoding.templates.jinja.skeleton import PLACEHOLDER, ConversationPart, Skeleton

# What is left of a text between the signs that templates trim, indent or escape.
_WORD = re.compile(r"""[^\s"'\\<>&\x00-\x1f\x7f]+""")
_LEFT_OUT = {"tool": TOOLS_LEFT_OUT, "reasoning": REASONING_LEFT_OUT, "text": TEXT_LEFT_OUT}
_WHAT = {"user": "question", "assistant": "answer", "tool": "tool result"}


class PartLocation(NamedTuple):
    part: int
    piece: int
    before: str  # the template's own text at the start of that piece
    after: str
    turn: slice | None  # where else an argument may be, since a template can sort them


@dataclass(frozen=True)
class Placement:
    locations: list[PartLocation]
    missing: frozenset[int]
    lacks_tool_words: bool


def place_parts(skeleton: Skeleton, pieces: list[str]) -> Placement:
    parts = skeleton.parts
    places: dict[int, tuple[int, str, str]] = {}
    for piece in range(0, len(pieces), 2):
        split = PLACEHOLDER.split(pieces[piece])
        for number in map(int, split[1::2]):
            if number < len(parts):
                places.setdefault(number, (piece, split[0], split[-1]))
    runs = [list(run) for _, run in groupby(places, lambda number: parts[number].message)]
    ends = [*(places[run[0]][0] for run in runs[1:]), len(pieces)]
    locations = []
    for run, end in zip(runs, ends, strict=False):
        turn = slice(places[run[0]][0], max(end, places[run[-1]][0] + 1))
        locations += [
            PartLocation(n, *places[n], turn if parts[n].kind == "argument" else None) for n in run
        ]
    text = "".join(pieces) if skeleton.tool_words else ""
    return Placement(
        locations,
        # An argument that is null is as good as absent.
        frozenset(n for n, part in enumerate(parts) if n not in places and part.kind != "null"),
        not all(_shows(text, word) for word in skeleton.tool_words),
    )


def changed_parts(placement: Placement, texts: list[str], pieces: list[str]) -> dict[int, bool]:
    """The parts that are not whole in the real rendering, and whether anything is left of each."""
    changed = dict.fromkeys(placement.missing, False)
    for number, piece, before, after, turn in placement.locations:
        text = texts[number]
        if not pieces[piece].startswith(text, len(before)):
            shown = pieces[piece].removeprefix(before).removesuffix(after)
            if turn:
                shown = "".join(pieces[turn])
            if not _shows(shown, text):
                changed[number] = _shows_some(shown, text)
    return changed


def count_omissions(
    changed: dict[int, bool],
    parts: list[ConversationPart],
    conversation: Conversation,
    notes: list[Notice],
) -> None:
    """Raises DroppedRecord if a call, a result, a question or an answer is left out."""
    messages = conversation.messages
    with_text = {
        p.message for n, p in enumerate(parts) if p.kind == "text" and changed.get(n, True)
    }
    omissions = {}
    for number in sorted(changed):
        kind, message, _, call = parts[number]
        if kind in ("name", "argument"):
            if all(changed.get(n) is False for n, p in enumerate(parts) if p.kind == "name"):
                raise not_renderable("the template does not render tool calls")
            what = "call" if kind == "name" else "an argument of call"
            raise not_renderable(
                f"the template leaves out {what} {call + 1} in message {message + 1}"
            )
        role, has_calls = messages[message].role, messages[message].tool_calls
        if kind == "text" and message not in with_text and role != "system" and not has_calls:
            raise not_renderable(
                f"the template leaves out the {_WHAT[role]} in message {message + 1}"
            )
        if max(message, 0) >= conversation.counted_from:
            omissions[message, kind] = _LEFT_OUT[kind]
    notes += omissions.values()


def _spellings(text: str) -> tuple[str, ...]:
    return text, json.dumps(text)[1:-1], repr(text)[1:-1]


def _shows(rendered: str, text: str) -> bool:
    if text.strip() in rendered:
        return True
    return any(
        _in_order(rendered, _WORD.findall(spelling)) for spelling in _spellings(text.strip())
    )


def _in_order(rendered: str, words: list[str]) -> bool:
    place = 0
    for word in words:
        place = rendered.find(word, place)
        if place < 0:
            return False
        place += len(word)
    return True


def _shows_some(rendered: str, text: str) -> bool:
    """Whether its start or its end is there. Chinese has no spaces, so words would be too long."""
    text = text.strip()
    return _shows(rendered, text[:3]) or _shows(rendered, text[-3:])
