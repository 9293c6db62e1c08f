"""The one check of samples, for every template.

A quick look at an item's texts clears nearly all items. The others are judged by their rendering.
"""

import re
from collections.abc import Iterator
from functools import cached_property

import msgspec

from converters.core.conversation import Conversation, Document, Item, Message
from converters.core.errors import DroppedRecord
from converters.core.notices import Notice, remark, warning
from converters.core.soundness import (
    BROKEN_REASONING,
    CALL_AS_TEXT,
    inline_reasoning,
    reply_after_repeat,
    think_tags,
    written_calls,
)
from converters.encoding.encoder import Flaw
from converters.encoding.objectives import is_trained_answer
from converters.encoding.rendering import ItemRenderer
from converters.encoding.soundness.answers import RenderedAnswer, last_tag, rendered_answers
from converters.encoding.soundness.conventions import TemplateConventions, learn_conventions
from converters.encoding.soundness.markers import Markers
from converters.encoding.spans import Span
from converters.encoding.templates.jinja.control_strings import alternation
from converters.encoding.vocabularies.base import AddedToken

_SPELLED = warning(
    "control_token_as_text",
    "{count} records hold control tokens or chat markers of this vocabulary, which are spelled as "
    "plain text: {places}.",
    "If the tokens are meant, pass {control_tokens}. Otherwise remove them with a recipe's "
    "`replace`.",
    manual="Remove them, or pass `--control-token`, but not for a stop token that the "
    "template adds.",
)
_PREFORMATTED = warning(
    "preformatted",
    "{count} records hold chat markers such as <|im_start|>, which are trained as plain text and "
    "not as control tokens: {places}.",
    "Store them as `messages`, or remove the markers with a recipe's `replace`.",
)
_THOUGHT_MARKERS = warning(
    "thought_markers",
    "{count} records have reasoning after <|begin_of_thought|>, which is plain text to this "
    "model: {places}.",
    "Reword any system text that names the markers, and give the source in a recipe replace: "
    r"[{{pattern: '<.begin_of_thought.>\s*(.*?)\s*<.end_of_thought.>\s*<.begin_of_solution.>\s*"
    r"(.*?)\s*<.end_of_solution.>', by: '<think>\n\1\n</think>\n\n\2'}}]",
    manual="Copy the printed `replace` into a recipe.",
)
_PLACEHOLDER = warning(
    "placeholder",
    "{count} records hold a placeholder such as {{{{name}}}}, which the model would learn as it "
    "stands.",
    "Fill it in, for example with a recipe's `replace`.",
)
_REASONING_IN_TEXT = warning(
    "reasoning_in_text",
    "{count} answers have a <think> block in their text, which this template trains as part of "
    "the reply: {places}.",
    "Move the reasoning into the field reasoning_content.",
)
_REASONING_WHILE_OFF = warning(
    "reasoning_while_off",
    "{count} answers have reasoning, though the template's prompt turns thinking off: {places}.",
    "Turn it on with --template-arg, or remove the reasoning.",
)
REASONING_CUT = warning(
    "reasoning_cut",
    "{count} records are cut within the reasoning, so only one of its tags is trained: {places}.",
    "Raise the limit on length, or pass --truncate drop.",
)
_BLANK_START = warning(
    "blank_start",
    "{count} records have an answer that starts with a blank line. That shares a token with the "
    "header before it, which no prompt gives at inference: {places}.",
    "Pass --trim-answers.",
)
_SHARED_START = remark(
    "shared_start",
    "{count} records have an answer whose first word changes the last token of its header",
)

_NAME_GAP = re.compile(r"\{\{(?:model_)?(?:name|author)\}\}", re.IGNORECASE)
_BLANK_LINE = re.compile(r"\s*[\r\n]")
# By first character, for which a search is much faster than for a set of them.
_SIGNS = {"<": r"<[^<>\n]{1,80}>", "[": r"\[/?g?[A-Z_]{2,}\]", "{": r'\{(?:\{|\s*")'}
_THINK_TAGS = ("<think>", "</think>")
_MOST_CONVENTIONS = 32


class SoundnessCheck:
    def __init__(
        self,
        renderer: ItemRenderer,
        added: dict[str, AddedToken],
        forbidden: frozenset[int],
        trains_prompts: bool,
    ) -> None:
        """No text may give a `forbidden` id."""
        self._renderer, self._tokens, self._forbidden = renderer, renderer.control_tokens, forbidden
        self._names = {token.id: text for text, token in added.items()}
        self._trains_prompts = trains_prompts
        self._conventions: dict[str, TemplateConventions] = {}

    @cached_property
    def _markers(self) -> Markers:
        return Markers(self._tokens.named, self._tokens.spelled(self._forbidden))

    @cached_property
    def _signs(self) -> list[tuple[str, re.Pattern[str]]]:
        usual = re.compile("|".join(_SIGNS.values()))
        others = [text for text in self._markers.spelled if not usual.search(text)]
        signs = [(first, re.compile(pattern)) for first, pattern in _SIGNS.items()]
        for first in {text[0] for text in others}:
            signs.append((first, re.compile(alternation(t for t in others if t[0] == first))))
        return signs

    def is_suspect(self, item: Item) -> bool:
        """If not, it can have no flaw but at an answer's start."""
        if isinstance(item, Conversation):
            texts = []
            for message in item.every_message():
                if message.reasoning or message.tool_calls:
                    return True
                texts.append(message.content)
            return self._has_sign("".join(texts))
        return isinstance(item, Document) and self._has_sign(item.text)

    def _has_sign(self, text: str) -> bool:
        for first, sign in self._signs:  # noqa: SIM110  (`any` takes twice as long)
            if first in text and sign.search(text):
                return True
        return False

    def _has_only_usual_reasoning(self, entry: Conversation) -> bool:
        """This clears most records of a reasoning set, without a look at their rendering."""
        texts, has_block = [], False
        for message in entry.messages:
            text = message.content
            if message.tool_calls:
                return False
            if message.role == "assistant" and text.startswith("<think>") and not message.reasoning:
                thoughts, closing, text = text.removeprefix("<think>").partition("</think>")
                if not closing:
                    return False
                texts.append(thoughts)
                has_block = True
            texts += (text, message.reasoning)
        if any(map(self._has_sign, texts)):
            return False
        conventions = self._conventions_for(entry)
        takes_block = conventions.takes_block and self._markers.spelled.isdisjoint(_THINK_TAGS)
        return (takes_block or not has_block) and not conventions.is_off_but_shown

    def merge_repeated_reasoning(self, item: Item) -> None:
        """Where field and text hold the same, keep the one that the template shows."""
        if not isinstance(item, Conversation):
            return
        for message in item.every_message():
            if (reply := reply_after_repeat(message)) is None:
                continue
            if self._conventions_for(item).shows_field:
                message.content = reply
            else:
                message.reasoning = ""

    def flaws(self, entry: Conversation | Document, spans: list[Span]) -> Iterator[Flaw]:
        if isinstance(entry, Document):
            spelled = self._markers.spelled_in(entry.text)
            is_preformatted = not spelled and self._markers.are_in(entry.text)
            if _is_unbalanced(entry.text):
                yield Flaw(BROKEN_REASONING)
        elif self._has_only_usual_reasoning(entry):
            return
        else:
            messages = entry.messages
            spelled = self._spelled(messages, spans)
            is_preformatted = self._markers.are_around(messages[0].content, messages[-1].content)
            yield from self._of_reasoning(entry, spans)
            if any(self._has_foreign_call(m, entry) for m in messages if is_trained_answer(m)):
                yield Flaw(CALL_AS_TEXT)
            if any(_NAME_GAP.search(m.content) and "```" not in m.content for m in messages):
                yield Flaw(_PLACEHOLDER)
        yield from (Flaw(_SPELLED, token=token) for token in set(spelled))
        if is_preformatted and not spelled:
            last = entry.messages[-1].content if isinstance(entry, Conversation) else ""
            yield Flaw(_THOUGHT_MARKERS if "<|begin_of_thought|>" in last else _PREFORMATTED)

    def _spelled(self, messages: list[Message], spans: list[Span]) -> list[str]:
        markers, everything = self._markers, self._trains_prompts
        trained = [s.text[s.header :] for s in spans if s.text and (s.trained or everything)]
        prompts = [m.content for m in messages if m.role != "assistant" and ">" in m.content]
        found = markers.spelled_in("\0".join(trained))
        return found + [token for text in prompts for token in markers.spelled_around(text)]

    def _of_reasoning(self, entry: Conversation, spans: list[Span]) -> Iterator[Flaw]:
        messages = entry.messages
        has_tags = think_tags("".join([m.content + m.reasoning for m in messages]))
        answers = {n: m for n, m in enumerate(messages) if is_trained_answer(m)}
        if not (answers and (has_tags or any(m.reasoning for m in answers.values()))):
            return
        conventions, last = self._conventions_for(entry), max(answers)
        misplaced = []
        if conventions.wants_field:
            inline = [n for n, answer in answers.items() if inline_reasoning(answer.content)]
            misplaced += [Flaw(_REASONING_IN_TEXT, number) for number in inline]
        if conventions.is_off_but_shown and _thoughts(answers[last]).strip():
            misplaced.append(Flaw(_REASONING_WHILE_OFF, last))
        yield from misplaced
        if has_tags and not misplaced and self._has_broken_tags(entry, spans, conventions):
            yield Flaw(BROKEN_REASONING)

    def _has_broken_tags(
        self, entry: Conversation, spans: list[Span], conventions: TemplateConventions
    ) -> bool:
        answers = list(rendered_answers(spans, self._names))
        if not conventions.sound_tags.issuperset(answer.tags for answer in answers):
            return True
        prompts = [m.content for m in entry.messages if m.role != "assistant"]
        if self._trains_prompts:
            return any(map(_is_unbalanced, prompts))
        # A question may mention a tag. If it ends in one, the answer was meant to go on from there.
        opens = any(last_tag(text) == "(" for text in prompts)
        return opens and not any(answer.prompt_tag == "(" for answer in answers)

    def _has_foreign_call(self, answer: Message, entry: Conversation) -> bool:
        """Text is a sound call if the template writes calls just so, or its markup is named."""
        calls = written_calls(answer.content, bool(entry.tools))
        calls = {call for call in calls if call.markup not in self._tokens.named}
        return bool(calls) and not calls <= self._conventions_for(entry).calls

    def _conventions_for(self, item: Conversation) -> TemplateConventions:
        def answers_of(probe: Conversation) -> list[RenderedAnswer]:
            like = msgspec.structs.replace(
                probe, template_args=item.template_args, is_visual=item.is_visual
            )
            try:
                return list(rendered_answers(self._renderer.render(like, []), self._names))
            except DroppedRecord:
                return []

        if (key := repr((item.template_args, item.is_visual))) not in self._conventions:
            if len(self._conventions) >= _MOST_CONVENTIONS:
                self._conventions.clear()
            self._conventions[key] = learn_conventions(
                answers_of, self._renderer.usual_prompt(item)
            )
        return self._conventions[key]


def shared_start(entry: Conversation | Document) -> Notice:
    """For a sequence in which a header does not have the ids that it has as a prompt."""
    answers = filter(is_trained_answer, entry.messages if isinstance(entry, Conversation) else [])
    texts = (text for answer in answers for text in (answer.content, answer.reasoning))
    return _BLANK_START if any(map(_BLANK_LINE.match, texts)) else _SHARED_START


def _is_unbalanced(text: str) -> bool:
    return bool(think_tags(text).replace("()", ""))


def _thoughts(answer: Message) -> str:
    return answer.reasoning or answer.content.rpartition("</think>")[0].replace("<think>", "")
