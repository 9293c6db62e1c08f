"""Where an answer starts in a skeleton: at the end of the generation prompt for its history.

Many prompts are not a prefix of the finished turn. They may open a think block that history leaves
out, or close the previous turn in another way. Then the answer starts where the two part, provided
that this is past the header which they share.
"""

import re
from collections.abc import Hashable
from os.path import commonprefix
from typing import NamedTuple

import msgspec

from converters.core.conversation import Conversation, Message
from converters.encoding.templates.base import not_renderable
from converters.encoding.templates.jinja import probes
from converters.encoding.templates.jinja.answers.cache import (
    AnswerCache,
    position_bucket,
    without_digits_and_ids,
)
from converters.encoding.templates.jinja.control_strings import TAG, alternation
from converters.encoding.templates.jinja.profile import TemplateProfile
from converters.encoding.templates.jinja.skeleton import PLACEHOLDER

_PROMPT_DIFFERS = "the generation prompt differs from the header before an answer"


class AnswerStart(NamedTuple):
    length: int  # of the untrained text in the gap
    rest_of_prompt: str  # untrained too, if the answer's own words begin with it


class StartFinder:
    def __init__(self, profile: TemplateProfile) -> None:
        self._profile, self._renderer = profile, profile.renderer
        self._tag = re.compile(f"{alternation(profile.controls.strings)}|{TAG}")
        prompt = self._usual_prompt(Conversation([]))
        gap = probes.gap_after(self._renderer.render(probes.TWO_ROUNDS), probes.Q1, probes.A1)
        length = next(n for n in reversed(range(len(prompt) + 1)) if prompt[:n] in gap)
        self._header = prompt[: self._before_tag(prompt, length)].strip()

    def find(
        self,
        skeleton: Conversation,
        number: int,
        anchor: str,
        gap: str,
        history: Hashable,
        cache: AnswerCache,
    ) -> AnswerStart:
        """`gap` leads from the placeholder `anchor` to the answer's first.

        `history` is all that the prompt may depend on, so that few prompts have to be rendered.
        """
        kind = ("start", history, _has_blocks(skeleton.messages[number]))

        def measured() -> AnswerStart:
            return cache.get_or_find(
                (kind, gap), lambda: self._measure(skeleton, number, anchor, gap)
            )

        if (general_gap := without_digits_and_ids(gap, skeleton.messages, number)) == gap:
            return measured()
        start = cache.get_or_find((kind, general_gap, position_bucket(number)), measured)
        return measured() if re.search(r"\d", start.rest_of_prompt) else start

    def _measure(self, skeleton: Conversation, number: int, anchor: str, gap: str) -> AnswerStart:
        history, has_blocks = skeleton.messages[:number], _has_blocks(skeleton.messages[number])
        # Templates render no prompt for no messages, and after an answer some let it go on.
        if history and history[-1].role != "assistant":
            prompted = self._renderer.render(Conversation(history, skeleton.tools), True)
            if anchor not in prompted:
                raise not_renderable("the generation prompt lacks the message before an answer")
            prompt = prompted.rpartition(anchor)[2] if anchor else prompted
            implied = self._profile.implied_prompt
            if not implied and gap.startswith(prompt):
                return AnswerStart(len(prompt), "")
            if not self._header and not PLACEHOLDER.search(history[-1].content):
                return self._after_empty_message(Conversation(history, skeleton.tools), gap)
            prompt += implied
            return self._aligned(prompt, gap, prompt.count(self._header), has_blocks)
        if self._header and self._header in gap:
            prompt = self._usual_prompt(Conversation(history, skeleton.tools))
            return self._aligned(prompt, gap, 1 + _empty_answers_at_end(history), has_blocks)
        stops = alternation(self._profile.ends.stops)
        previous_turn = re.match(rf".*(?:{stops})\s*", gap, re.DOTALL)
        if not history or not previous_turn:
            raise not_renderable(
                "the template has no prompt for an answer that follows no question"
            )
        return AnswerStart(previous_turn.end(), "")

    def _after_empty_message(self, history: Conversation, gap: str) -> AnswerStart:
        """With no header and no placeholder to go by, look for what would follow its text."""
        filled = msgspec.structs.replace(history.messages[-1], content=probes.Q1)
        asked = Conversation([*history.messages[:-1], filled], history.tools)
        prompt = self._renderer.render(asked, True).rpartition(probes.Q1)[2]
        if not prompt.strip() or prompt not in gap:
            raise not_renderable(_PROMPT_DIFFERS)
        return AnswerStart(gap.rindex(prompt) + len(prompt), "")

    def _aligned(self, prompt: str, gap: str, headers: int, has_blocks: bool) -> AnswerStart:
        """The answer's own header is the last of so many `headers` in the gap."""
        header, skipped = self._header, 0
        has_header = bool(header) and header in gap
        if has_header:
            places = [found.start() for found in re.finditer(re.escape(header), gap)]
            skipped = places[: headers or 1][-1]
            prompt = prompt[prompt.rindex(header) :] if header in prompt else header
            gap = gap[skipped:]
        length = len(commonprefix([prompt, gap]))
        length = min(self._before_tag(prompt, length), self._before_tag(gap, length))
        unused, lead = prompt[length:], gap[length:]
        if unused.strip() and lead.strip():  # the lead could be header or answer
            opening = self._tag.match(unused.lstrip())
            opens_block = opening or self._tag.match(lead.lstrip())
            thinks = opening and "think" in opening[0].lower()
            if not (has_blocks or thinks or (has_header and opens_block)):
                raise not_renderable(_PROMPT_DIFFERS)
            # DeepSeek's prompt is `<think></think>` where history has just `</think>`.
            closing = self._tag.match(lead)
            if closing and unused.rstrip().endswith(closing[0]):
                rest = unused[len(unused.rstrip()) :]
                shared = len(commonprefix([rest, lead[closing.end() :]]))
                return AnswerStart(skipped + length + closing.end() + shared, "")
        return AnswerStart(skipped + length, unused)

    def _usual_prompt(self, history: Conversation) -> str:
        """The prompt after one question, with the system texts and tools of `history`."""
        systems = [message for message in history.messages if message.role == "system"]
        asked = Conversation([*systems[:1], Message("user", probes.Q1)], history.tools)
        unprompted, prompted = (
            self._renderer.attempt(asked, flag).rpartition(probes.Q1)[2] for flag in (False, True)
        )
        if unprompted != prompted or self._profile.implied_prompt:
            length = self._before_tag(prompted, len(commonprefix([unprompted, prompted])))
            return prompted[length:] + self._profile.implied_prompt
        stops = alternation(self._profile.ends.stops)
        return "".join(re.split(stops, prompted, maxsplit=1)[1:])  # it always writes one

    def _before_tag(self, text: str, place: int) -> int:
        """The same place, or the start of the tag that it lies in."""
        inside = (
            tag.start() for tag in self._tag.finditer(text) if tag.start() < place < tag.end()
        )
        return next(inside, place)


def _has_blocks(answer: Message) -> bool:
    """Whether more than a header may come before its first placeholder."""
    return bool(answer.tool_calls or answer.reasoning or not PLACEHOLDER.match(answer.content))


def _empty_answers_at_end(history: list[Message]) -> int:
    """Their headers lie in the gap too."""
    count = 0
    for message in reversed(history):
        if message.role != "assistant" or message.tool_calls or PLACEHOLDER.search(message.content):
            break
        count += 1
    return count
