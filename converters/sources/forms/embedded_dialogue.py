"""BELLE's multi-turn set: the whole dialogue lies in `instruction`, and `output` ends it."""

import re

from converters.core.conversation import Message
from converters.core.errors import DroppedRecord
from converters.core.notices import drop_reason

_AMBIGUOUS_DIALOGUE = drop_reason(
    "ambiguous_dialogue",
    "an embedded dialogue whose speakers do not take turns",
    "Store such dialogues as lists of turns.",
)

_MARKER = re.compile(r"^[ \t]*(Human|Assistant):", re.MULTILINE)
_OPEN_END = "Assistant:"


def split_dialogue(text: str) -> list[Message] | None:
    """The turns before the last reply, each trimmed; None if `text` is an ordinary instruction."""
    text = text.strip()
    if not (text.startswith("Human:") and text.endswith(_OPEN_END)):
        return None
    _, *pieces = _MARKER.split(text.removesuffix(_OPEN_END))
    return alternating_turns(pieces, last="Human")


def alternating_turns(pieces: list[str], last: str) -> list[Message]:
    """From speakers and their texts, in turn."""
    speakers, texts = pieces[::2], pieces[1::2]
    if speakers != ["Human", "Assistant"] * (len(speakers) // 2) + ["Human"] * (last == "Human"):
        raise DroppedRecord(
            _AMBIGUOUS_DIALOGUE,
            "'Human:' and 'Assistant:' do not take turns, so one of them may be part of a message",
        )
    return [
        Message("user" if speaker == "Human" else "assistant", turn.strip())
        for speaker, turn in zip(speakers, texts, strict=True)
    ]
