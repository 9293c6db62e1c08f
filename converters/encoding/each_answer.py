"""`--train each`: every answer is trained after exactly the text that precedes it at inference.

Qwen3's template removes the reasoning of earlier turns, so this gives two examples:

    Q1 <think>R1</think> A1
    Q1 A1 Q2 <think>R2</think> A2        only the last answer is trained

Where the longer rendering begins with the shorter one, both answers are trained in the longer.
"""

from typing import ClassVar

import msgspec

from converters.core.conversation import Conversation, Item
from converters.core.errors import DroppedRecord
from converters.core.notices import Notice
from converters.encoding.objectives import AllAnswers, Example, Render, is_trained_answer
from converters.encoding.spans import Span


class EachAnswer(AllAnswers):
    splits_items = True
    shares_examples: ClassVar[bool] = True

    def examples(self, item: Item, notes: list[Notice], render: Render) -> list[Example]:
        [(whole,)] = super().examples(item, notes, render)
        if not isinstance(whole, Conversation):
            return [(whole,)]
        ends = [n for n, message in enumerate(whole.messages, 1) if is_trained_answer(message)]
        parts = [_excerpt(whole, whole.counted_from, ends[0])]
        spans = None  # of the last part, if known
        for end in ends[1:]:
            last = parts[-1]
            longer = _excerpt(whole, last.counted_from, end)
            if self.shares_examples:
                shorter, spans = spans or _attempt(render, last), _attempt(render, longer)
                if _continues(spans, shorter):
                    parts[-1] = longer
                    continue
            parts.append(_excerpt(whole, len(last.messages), end))
            spans = None
        return [(part,) for part in parts]


class EachAnswerAlone(EachAnswer):
    """An encoder-decoder's row has room for one answer."""

    shares_examples = False


def _excerpt(conversation: Conversation, start: int, end: int) -> Conversation:
    """The first `end` messages, of which those before `start` belong to an earlier example."""
    messages = conversation.messages
    history = [msgspec.structs.replace(message, trained=False) for message in messages[:start]]
    return msgspec.structs.replace(
        conversation, messages=history + messages[start:end], counted_from=start
    )


def _attempt(render: Render, conversation: Conversation) -> list[Span]:
    """Empty if the template refuses it. The encoder will then say why."""
    try:
        return render(conversation, [])
    except DroppedRecord:
        return []


def _continues(longer: list[Span], shorter: list[Span]) -> bool:
    """Whether `longer` has the same inputs and targets, up to the last stop of `shorter`."""
    stop = max((place for place, span in enumerate(shorter) if span.trained), default=len(longer))
    if stop >= len(longer) or longer[:stop] != shorter[:stop]:
        return False
    own, other = shorter[stop], longer[stop]
    # Baichuan2 has EOS only at the very end. Before that, the next marker is labelled as EOS.
    return own == other or (own.text is None and other.label == own.token)
