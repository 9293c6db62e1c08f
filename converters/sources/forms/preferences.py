"""Preference records: the chosen answer lies beside its question, or holds the prompt too."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from os.path import commonprefix
from typing import Any

from converters.core.conversation import Conversation, Message
from converters.core.errors import MalformedRecord
from converters.core.notices import warning
from converters.sources.fields import fold, is_absent, wrong_kind
from converters.sources.forms.answers import answer_turns, as_turns_if_json
from converters.sources.forms.dialogue_fields import DIALOGUE_FIELDS, complete_dialogue
from converters.sources.forms.embedded_dialogue import SPEAKERS, alternating_turns
from converters.sources.forms.form import Fields, Form
from converters.sources.forms.names import (
    ANSWERS,
    CHOSEN,
    CONTEXTS,
    PREFERRED_ANSWERS,
    QUESTIONS,
    TURN_LISTS,
)
from converters.sources.forms.question_answer import QuestionAndAnswer
from converters.sources.forms.turns import TurnReader

_PROMPT_GUESSED = warning(
    "prompt_guessed",
    "{count} records have no prompt, so the few words with which both answers begin were taken "
    "for it.",
    "Put the prompt into a field of its own, called `prompt`.",
)

_SPEAKER = re.compile(r"(?:^|\n\n)(Human|Assistant):")


class QuestionAndChosen(QuestionAndAnswer):
    """Either may be turns, also as JSON text."""

    _may_embed_dialogue = True

    def __call__(self, fields: Fields, turns: TurnReader) -> Conversation:
        question = as_turns_if_json(fields.pop(self.question), turns)
        chosen = as_turns_if_json(fields[self.answer], turns)
        are_texts = isinstance(question, str) and isinstance(chosen, str)
        if are_texts and _is_transcript(chosen) and question.strip() in chosen:
            return ChosenWithPrompt(self.answer)(fields, turns)
        del fields[self.answer]
        return self._read(question, chosen, fields, turns)

    def _other_answer(self, title: str, answer: Any, turns: TurnReader) -> list[Message]:
        return answer_turns(title, answer, turns)


@dataclass(frozen=True)
class ChosenWithPrompt:
    field: str

    def __call__(self, fields: Fields, turns: TurnReader) -> Conversation:
        chosen, rejected = as_turns_if_json(fields.pop(self.field), turns), fields.get("rejected")
        if not isinstance(chosen, str):
            messages = turns.read(self.field, chosen)
        elif _is_transcript(chosen):
            messages = _transcript(chosen)
            turns.leftovers.markers.append(SPEAKERS)
            if turns.reads_pairs and isinstance(rejected, str) and _is_transcript(rejected):
                fields["rejected"] = _transcript(rejected)
        else:
            messages = _parted(chosen, rejected)
            turns.leftovers.explained += chosen, rejected
            if not _is_likely_prompt(*(message.content for message in messages)):
                turns.notes.append(_PROMPT_GUESSED)
            if turns.reads_pairs:
                answer = str(rejected).removeprefix(messages[0].content)
                fields["rejected"] = [Message("assistant", answer)]
        return complete_dialogue(fields, turns, messages)


def _is_transcript(text: str) -> bool:
    """As in HH-RLHF."""
    return text.lstrip().startswith("Human:")


def _transcript(text: str) -> list[Message]:
    _, *pieces = _SPEAKER.split(text.strip())
    return alternating_turns(pieces, last="Assistant")


def _is_likely_prompt(prompt: str, answer: str) -> bool:
    """Two answers may also begin alike by chance."""
    ends_sentence = prompt[-1] in "?？:：.。"
    return ends_sentence or (answer[:1].isspace() and len(prompt.split()) >= 3)


def _parted(chosen: str, rejected: object) -> list[Message]:
    """As in TRL, the prompt is what both texts begin with. It ends with a whole word."""
    shared = commonprefix([chosen, rejected]) if isinstance(rejected, str) else ""
    prompt = re.sub(r"(?<![A-Za-z0-9])[A-Za-z0-9]+\Z", "", shared).rstrip()
    if not prompt or shared == chosen:
        raise MalformedRecord("'chosen' and 'rejected' begin with no common prompt")
    return [Message("user", prompt), Message("assistant", chosen[len(prompt) :])]


def without_other_answers(names: tuple[str, ...], named: Collection[str]) -> tuple[str, ...]:
    """When pairs are read, the chosen answer is the answer, whatever other the record has."""
    if CHOSEN not in names:
        return names
    others = {*ANSWERS, *PREFERRED_ANSWERS}.difference([CHOSEN], named)
    return tuple(name for name in names if name not in others)


def refuse_null_prompt(record: Fields, fields: Fields) -> None:
    """Otherwise the words with which both answers begin would be taken for it."""
    chosen = fields.get(CHOSEN)
    if isinstance(chosen, str) and not (_is_transcript(chosen) or chosen.startswith(("[", "{"))):
        has_prompt = not fields.keys().isdisjoint((*QUESTIONS, *CONTEXTS, *TURN_LISTS))
        for name, value in record.items():
            if not has_prompt and is_absent(value) and fold(name) in QUESTIONS:
                raise wrong_kind(name, None, "the question")


def _beside(question: str) -> list[Form]:
    """A second question leaves the choice open. So does a second answer, unless one is `chosen`."""
    chosen = QuestionAndChosen(question, CHOSEN, CONTEXTS).form("preference")
    positive = QuestionAndAnswer(question, "pos_resp", CONTEXTS).form("preference")
    return [
        replace(chosen, not_beside=QUESTIONS),
        replace(positive, not_beside=(*QUESTIONS, *ANSWERS, CHOSEN)),
    ]


PREFERENCES_WITH_QUESTION = [form for question in QUESTIONS for form in _beside(question)]
OTHER_PREFERENCES = [
    *(QuestionAndChosen(question, CHOSEN).form("preference") for question in CONTEXTS),
    QuestionAndChosen("input", "preferred_output").form("preference"),
    Form("preference", ("chosen_messages",), ChosenWithPrompt("chosen_messages"), DIALOGUE_FIELDS),
    Form("preference", (CHOSEN,), ChosenWithPrompt(CHOSEN), DIALOGUE_FIELDS, (*QUESTIONS, "text")),
]
