"""Finds where a Jinja template puts each answer, without looking at the answer's words.

The conversation is rendered with a placeholder for every text. In that *skeleton* an answer starts
where the generation prompt ends, and ends with the first stop token after all of its parts. Users'
text holds no control token, so the real rendering has the same ones in the same order, and places
carry over by counting them. Trimming, rewritten history and repeated words change nothing.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from converters.core.conversation import Conversation, Message
from converters.core.errors import DroppedRecord
from converters.encoding.templates.base import not_renderable
from converters.encoding.templates.jinja.answers.cache import (
    AnswerCache,
    position_bucket,
    without_digits_and_ids,
)
from converters.encoding.templates.jinja.answers.start import StartFinder
from converters.encoding.templates.jinja.omissions import Placement, place_parts
from converters.encoding.templates.jinja.profile import TemplateProfile
from converters.encoding.templates.jinja.skeleton import PLACEHOLDER, Skeleton, separators_of


@dataclass(frozen=True)
class LocatedAnswer:
    """Indexes into `ControlStrings.split` of the rendering."""

    first: int  # the text in which it starts
    header: str | None  # what precedes it there; None if that holds part of a message
    lead: str  # trained text that the template puts before it
    mark: str  # its first placeholder
    part: int  # what that stands for
    marks: int  # how often that stands in the first text
    stop: int
    stop_label: str | None  # if the token at `stop` is another turn's marker
    rest_of_prompt: str  # of the generation prompt: untrained, if the answer begins with it
    lacks_stop: bool  # the template stops other answers, but not this one


@dataclass(frozen=True)
class AnswerMap:
    skeleton: Conversation
    pieces: list[str]  # of its rendering
    added_stop: str  # ends the last answer where the template has no end-of-turn token
    answers: dict[int, LocatedAnswer | str]  # by message number; a string says why it is not found
    placement: Placement


class _Ending(NamedTuple):
    text: str | None  # after the last placeholder of an answer, if that is shown
    has_stop: bool


class _Rendering:
    """A skeleton as the template renders it."""

    def __init__(self, skeleton: Skeleton, text: str, pieces: list[str], adds_stop: bool) -> None:
        self.conversation, self.text, self.pieces = skeleton.conversation, text, pieces
        self.added_stop = len(pieces) - 2 if adds_stop else None  # its piece
        self.offsets = [0, *accumulate(map(len, pieces))]
        self.marks = [m for m in PLACEHOLDER.finditer(text) if int(m[1]) < len(skeleton.parts)]
        self.parts = [skeleton.parts[int(mark[1])] for mark in self.marks]
        self.places: dict[int, list[int]] = defaultdict(list)  # in `marks`, by message
        for place, part in enumerate(self.parts):
            self.places[part.message].append(place)
        self.cache = AnswerCache()

    def piece_at(self, offset: int) -> int:
        return bisect_right(self.offsets, offset) - 1


class AnswerLocator:
    def __init__(self, profile: TemplateProfile) -> None:
        self._renderer, self._strings, self._ends = profile.renderer, profile.controls, profile.ends
        self._starts = StartFinder(profile)
        self.separators = separators_of(profile.renderer.keywords)

    def answer_map(self, skeleton: Skeleton) -> AnswerMap:
        conversation = skeleton.conversation
        text = self._renderer.render(conversation)
        added_stop = self._missing_last_stop(text, conversation.messages[-1])
        text += added_stop
        rendering = _Rendering(skeleton, text, self._strings.split(text), bool(added_stop))
        answers: dict[int, LocatedAnswer | str] = {}
        for number, history in self._answers_with_history(conversation):
            try:
                answers[number] = self._locate(rendering, number, history)
            except DroppedRecord as error:
                answers[number] = str(error)
        placement = place_parts(skeleton, rendering.pieces)
        return AnswerMap(conversation, rendering.pieces, added_stop, answers, placement)

    def _missing_last_stop(self, text: str, last: Message) -> str:
        ends = self._ends
        if self._ends_with_stop(text):
            return ""
        if ends.supplied:
            return ends.supplied[bool(last.tool_calls)]
        return ends.usual if last.tool_calls and last.trained else ""

    def _ends_with_stop(self, text: str) -> bool:
        return not self._ends.stops.isdisjoint(self._strings.found_in(PLACEHOLDER.split(text)[-1]))

    def _answers_with_history(self, skeleton: Conversation) -> Iterator[tuple[int, Hashable]]:
        """History is summed up as the kinds of message and the keywords in it, the latest last."""
        seen: dict[Hashable, None] = {}
        empty_answers = 0
        for number, message in enumerate(skeleton.messages):
            is_empty = not (message.content.strip() or message.tool_calls)
            if message.role == "assistant" and (message.reasoning or not is_empty):
                yield number, (bool(skeleton.tools), empty_answers, *seen)
            empty_answers = empty_answers + 1 if message.role == "assistant" and is_empty else 0
            kind = (message.role, is_empty, len(message.tool_calls), bool(message.reasoning))
            keywords = [(message.role, word) for word in self.separators.findall(message.content)]
            for feature in [*keywords, kind]:
                seen.pop(feature, None)
                seen[feature] = None

    def _locate(self, rendering: _Rendering, number: int, history: Hashable) -> LocatedAnswer:
        text, marks, offsets = rendering.text, rendering.marks, rendering.offsets
        own = rendering.places[number]
        if not own:
            raise not_renderable(f"the template leaves out the answer in message {number + 1}")
        stop, stop_label = self._stop(rendering, number, history)
        first, before = marks[own[0]], marks[own[0] - 1] if own[0] else None
        gap_start = before.end() if before else 0
        gap, anchor = text[gap_start : first.start()], before[0] if before else ""
        length, rest = self._starts.find(
            rendering.conversation, number, anchor, gap, history, rendering.cache
        )
        start = gap_start + length
        piece = rendering.piece_at(start)
        if piece % 2:  # at a control token, or inside one that only begins like the prompt's
            piece, start = piece - 1, offsets[piece]
        header = text[offsets[piece] : start]
        return LocatedAnswer(
            first=piece,
            header=None if PLACEHOLDER.search(header) else header,
            lead=text[start : min(first.start(), offsets[piece + 1])],
            mark=first[0],
            part=int(first[1]),
            marks=rendering.pieces[piece].count(first[0]),
            stop=stop,
            stop_label=stop_label,
            rest_of_prompt=rest,
            lacks_stop=not self._ends.supplied and bool(stop_label or stop == rendering.added_stop),
        )

    def _stop(
        self, rendering: _Rendering, number: int, history: Hashable
    ) -> tuple[int, str | None]:
        marks, parts, own = rendering.marks, rendering.parts, rendering.places[number]
        # A part may be repeated: a result often names its call, after the call's stop token.
        last = max({marks[place][0]: place for place in reversed(own)}.values())
        if any(part.message != number for part in parts[own[0] : last]):
            raise not_renderable(f"the template puts another message inside message {number + 1}")
        foreign = (n for n in range(last, len(marks)) if parts[n].message != number)
        limit = next((marks[n].start() for n in foreign), len(rendering.text))
        as_last = partial(self._as_last, rendering, number, marks[last], limit, history)
        found = self._first_stop(rendering, number, marks[last].end(), limit, as_last)
        found = found or self._next_marker(
            rendering, marks[last], limit, as_last(is_exact=True).text
        )
        if not found:
            raise not_renderable(f"the template puts no stop token after message {number + 1}")
        stop, label = found
        beyond = (place for place in own if marks[place].start() > rendering.offsets[stop])
        if any(parts[place].kind != "name" for place in beyond):
            raise not_renderable("the template prints an answer twice")
        return stop, label

    def _as_last(
        self,
        rendering: _Rendering,
        number: int,
        last: re.Match[str],
        limit: int,
        history: Hashable,
        is_exact: bool = False,
    ) -> _Ending:
        """How an answer would end if it were the last. Its text counts only if `is_exact`."""
        messages, tools = rendering.conversation.messages, rendering.conversation.tools

        def rendered() -> _Ending:
            text = self._renderer.attempt(Conversation(messages[: number + 1], tools))
            _, is_shown, ending = text.partition(last[0])
            return _Ending(ending if is_shown else None, self._ends_with_stop(text))

        after = rendering.text[last.end() : limit]
        nearby = without_digits_and_ids(f"{messages[number]!r}{after}", messages, number)
        key = (history, nearby, position_bucket(number))
        ending = rendering.cache.get_or_find(key, rendered)
        if is_exact and ending.text and not after.startswith(self._own_words(ending.text)[0]):
            # They may differ in their digits or call ids.
            is_own = PLACEHOLDER.search(ending.text)
            ending = rendering.cache.get_or_find((key, number if is_own else after), rendered)
        return ending

    def _own_words(self, ending: str) -> tuple[str, list[str]]:
        """An answer's ending up to a stop or another turn's marker, and that token if any."""
        pieces, beyond = self._strings.split(ending), self._ends.stops | self._ends.openers
        length = next((n for n in range(1, len(pieces), 2) if pieces[n] in beyond), len(pieces))
        return "".join(pieces[:length]).rstrip(), pieces[length : length + 1]

    def _first_stop(
        self,
        rendering: _Rendering,
        number: int,
        start: int,
        limit: int,
        as_last: Callable[[], _Ending],
    ) -> tuple[int, str | None] | None:
        ends, messages = self._ends, rendering.conversation.messages
        for piece in range(rendering.piece_at(start) | 1, len(rendering.pieces), 2):
            token = rendering.pieces[piece]
            if rendering.offsets[piece] >= limit:
                break
            if token in ends.stops and self._is_its_own_stop(rendering, number, as_last):
                return piece, None
            if token in ends.openers and ends.supplied:
                return piece, ends.supplied[bool(messages[number].tool_calls)]
            if token in ends.openers or token in ends.stops:
                break
        return None

    def _next_marker(
        self, rendering: _Rendering, last: re.Match[str], limit: int, ending: str | None
    ) -> tuple[int, str] | None:
        """The control token right after an answer with no stop, and the stop to label it as.

        The answer ends as it would if it were the conversation's last.
        """
        if ending is None:
            return None
        ends, (own, closing) = self._ends, self._own_words(ending)
        if not rendering.text.startswith(own, last.end()):
            return None
        end = last.end() + len(own)
        marker = rendering.piece_at(end) | 1
        start = rendering.offsets[marker]
        if not end <= start < limit or rendering.text[end:start].strip():
            return None
        if rendering.pieces[marker] in ends.stops:
            return None
        return marker, next(iter(ends.stops.intersection(closing)), ends.usual)

    def _is_its_own_stop(
        self, rendering: _Rendering, number: int, as_last: Callable[[], _Ending]
    ) -> bool:
        """An empty result has no placeholder that would show where the call before it ends."""
        messages = rendering.conversation.messages
        before_result = number + 1 < len(messages) and messages[number + 1].role == "tool"
        if self._ends.supplied or not before_result or rendering.places[number + 1]:
            return True
        return as_last().has_stop
