"""Preference records in which the chosen side holds the prompt too."""

import re
from dataclasses import dataclass
from os.path import commonprefix

from converters.core.conversation import Conversation, Message
from converters.core.errors import MalformedRecord
from converters.core.notices import warning
from converters.sources.forms.answers import as_turns_if_json
from converters.sources.forms.embedded_dialogue import alternating_turns
from converters.sources.forms.form import Fields
from converters.sources.forms.frame import framed
from converters.sources.forms.turns import TurnReader

_PROMPT_GUESSED = warning(
    "prompt_guessed",
    "{count} records have no prompt, so the few words with which both answers begin were taken "
    "for it.",
    "Name the prompt with --field question=NAME.",
)

_SPEAKER = re.compile(r"(?:^|\n\n)(Human|Assistant):")


@dataclass(frozen=True)
class WholeSide:
    field: str

    def __call__(self, fields: Fields, turns: TurnReader) -> Conversation:
        chosen, rejected = as_turns_if_json(fields.pop(self.field)), fields.get("rejected")
        if not isinstance(chosen, str):
            messages = turns.read(self.field, chosen)
        elif is_transcript(chosen):
            messages = _transcript(chosen)
            if turns.reads_pairs and isinstance(rejected, str) and is_transcript(rejected):
                fields["rejected"] = _transcript(rejected)
        else:
            messages = _parted(chosen, rejected)
            if not _is_likely_prompt(*(message.content for message in messages)):
                turns.notes.append(_PROMPT_GUESSED)
            if turns.reads_pairs:
                answer = str(rejected).removeprefix(messages[0].content)
                fields["rejected"] = [Message("assistant", answer)]
        return framed(fields, turns, messages)


def is_transcript(text: str) -> bool:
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
        raise MalformedRecord(
            "'chosen' and 'rejected' begin with no common prompt. "
            "Name the prompt's field with --field question=NAME"
        )
    return [Message("user", prompt), Message("assistant", chosen[len(prompt) :])]
