"""How a template writes reasoning and calls, learned by rendering a few small dialogues."""

from collections.abc import Callable
from dataclasses import dataclass

from converters.core.conversation import Conversation, Message
from converters.core.soundness import WrittenCall, written_calls
from converters.encoding.soundness.answers import RenderedAnswer, last_tag
from converters.encoding.templates.jinja import probes


@dataclass(frozen=True)
class TemplateConventions:
    shows_field: bool  # the reasoning field of the last answer
    wants_field: bool  # it takes a think block in an answer's text for part of the reply
    is_off_but_shown: bool  # its prompt closes the think block, yet it renders reasoning
    sound_tags: frozenset[str]  # with those that it gives to answers without reasoning
    calls: set[WrittenCall]
    takes_block: bool  # a whole block at the start of any answer's text stays sound


def learn_conventions(
    answers_of: Callable[[Conversation], list[RenderedAnswer]], prompt: str
) -> TemplateConventions:
    thought, reply = probes.A2, probes.A1

    def last(answer: Message) -> RenderedAnswer:
        found = answers_of(Conversation([*probes.QUESTION.messages, answer]))
        return found[-1] if found else RenderedAnswer("", "")

    in_field = last(Message("assistant", reply, reasoning=thought)).text
    in_text = last(inline := Message("assistant", f"<think>{thought}</think>{reply}"))
    shows_field = thought in in_field
    differs = shows_field and "".join(in_field.split()) != "".join(in_text.text.split())
    call = "".join(answer.text for answer in answers_of(probes.FINAL_CALL))
    wants_field = thought in in_text.text and (differs or in_text.tags.count(")") > 1)
    sound_tags = frozenset({"", "()", *(answer.tags for answer in answers_of(probes.TWO_ROUNDS))})
    twice = answers_of(Conversation([*probes.QUESTION.messages, inline] * 2))
    return TemplateConventions(
        shows_field=shows_field,
        wants_field=wants_field,
        is_off_but_shown=shows_field and last_tag(prompt) == ")",
        sound_tags=sound_tags,
        calls=written_calls(call, has_tools=True),
        takes_block=not wants_field and sound_tags.issuperset(a.tags for a in [in_text, *twice]),
    )
