"""Warns of reasoning that a template renders whole, but not as the model meets it at inference."""

from dataclasses import dataclass

from converters.core.conversation import Conversation, Message
from converters.core.notices import Notice, warning
from converters.encoding.templates.jinja import probes
from converters.encoding.templates.jinja.renderer import JinjaRenderer

_REASONING_IN_TEXT = warning(
    "reasoning_in_text",
    "{count} answers have a <think> block in their text, which this template trains as part of "
    "the reply.",
    "Move the reasoning into the field reasoning_content.",
)
_REASONING_WHILE_OFF = warning(
    "reasoning_while_off",
    "{count} answers have reasoning, though the template's prompt turns thinking off.",
    "Turn it on with --template-arg, or remove the reasoning.",
)

_OPEN, _CLOSE = "<think>", "</think>"


@dataclass(frozen=True)
class ReasoningChecks:
    wants_a_field: bool  # it takes a think block in an answer's text for part of the reply
    is_off_but_shown: bool  # its prompt closes the think block, yet it renders reasoning

    @classmethod
    def of(cls, renderer: JinjaRenderer) -> "ReasoningChecks":
        thought, question = probes.A2, probes.QUESTION.messages
        in_field, in_text = (
            renderer.attempt(Conversation([*question, answer])).partition(probes.Q1)[2]
            for answer in (
                Message("assistant", probes.A1, reasoning=thought),
                Message("assistant", f"{_OPEN}{thought}{_CLOSE}{probes.A1}"),
            )
        )
        differs = thought in in_field and "".join(in_field.split()) != "".join(in_text.split())
        is_off = renderer.attempt(probes.QUESTION, True).rstrip().endswith(_CLOSE)
        return cls(
            wants_a_field=thought in in_text and (differs or in_text.count(_CLOSE) > 1),
            is_off_but_shown=is_off and thought in in_field,
        )

    def notes(self, messages: list[Message]) -> list[Notice]:
        answers = [m for m in messages if m.role == "assistant" and m.trained]
        inline = [
            m for m in answers if m.content.lstrip().startswith(_OPEN) and _CLOSE in m.content
        ]
        notes = [_REASONING_IN_TEXT] * len(inline) if self.wants_a_field else []
        if self.is_off_but_shown and answers and _thoughts(answers[-1]).strip():
            notes.append(_REASONING_WHILE_OFF)
        return notes


def _thoughts(answer: Message) -> str:
    return answer.reasoning or answer.content.rpartition(_CLOSE)[0].replace(_OPEN, "")
