"""An objective turns an item into examples: what is valid, what is trained, what may be cut."""

from collections.abc import Callable
from typing import ClassVar

import msgspec

from converters.core.arrays import IntVector
from converters.core.conversation import Conversation, Document, Item, Message
from converters.core.errors import DroppedRecord
from converters.core.notices import Notice, remark, warning
from converters.core.rejects import NO_ANSWER
from converters.encoding.sequences import Sequences
from converters.encoding.spans import Span

_TRAILING_QUESTION_REMOVED = warning(
    "trailing_question_removed",
    "{count} records ended on a question or a tool result, which was removed.",
    "If the answer lies beside the turns, call that field 'output'.",
)
_EMPTY_QUESTION = remark("empty_question", "{count} empty questions were kept")
_EMPTY_ANSWER = remark("empty_answer", "{count} empty answers were kept, untrained")

Example = tuple[Conversation | Document, ...]  # an entry for each of its sequences
Render = Callable[[Conversation, list[Notice]], list[Span]]


def no_answer(detail: str) -> DroppedRecord:
    return DroppedRecord(NO_ANSWER, detail)


class Objective:
    """One example for an item. A document is trained whole, under any objective."""

    sequences: ClassVar[int] = 1  # in each example
    trains_prompts: ClassVar[bool] = False
    splits_items: ClassVar[bool] = False  # into several examples
    reads_pairs: ClassVar[bool] = False
    needs_answer_token: ClassVar[bool] = True  # after the cut

    def examples(self, item: Item, notes: list[Notice], render: Render) -> list[Example]:
        """At least one, or else it raises DroppedRecord."""
        if isinstance(item, Conversation):
            tidy_answers(item, notes)
            return [(self._marked(item),)]
        assert isinstance(item, Document)
        return [(item,)]

    def openings(self, example: Example) -> list[Item]:
        """What `--truncate turns` may try for an example that is too long, shortest first.

        Each ends on an answer that the example trains. Another may be a mistake, mended later on.
        """
        item = example[0]
        if not isinstance(item, Conversation):
            return []
        messages = item.messages
        ends = [n for n, m in enumerate(messages[:-1], 1) if is_trained_answer(m)]
        return [msgspec.structs.replace(item, messages=messages[:end]) for end in ends]

    def adjust_labels(self, whole: Sequences) -> dict[int, DroppedRecord]:
        """A last look at the tokenised examples, whose labels it may change. Faults by example."""
        return {}

    def left_cuts(self, excess: IntVector) -> IntVector:
        """How many tokens `--truncate left` takes from each sequence."""
        return excess

    def faults_after_cut(self, cut: Sequences) -> dict[int, DroppedRecord]:
        return {}

    def _marked(self, conversation: Conversation) -> Conversation:
        return conversation


class AllAnswers(Objective):
    def _marked(self, conversation: Conversation) -> Conversation:
        _last_trained_answer(conversation.messages)
        return conversation


class LastAnswer(Objective):
    def _marked(self, conversation: Conversation) -> Conversation:
        messages = conversation.messages
        last = _last_trained_answer(messages)
        earlier = [msgspec.structs.replace(message, trained=False) for message in messages[:last]]
        return msgspec.structs.replace(conversation, messages=earlier + messages[last:])


class EveryToken(Objective):
    trains_prompts = True


def tidy_answers(conversation: Conversation, notes: list[Notice]) -> None:
    """End on an answer, and train no empty one: it would teach the model to say nothing."""
    messages = conversation.messages
    if not messages or messages[-1].role != "assistant":
        while messages and messages[-1].role != "assistant":
            messages.pop()
        if not messages:
            raise no_answer("the conversation has no answer")
        notes.append(_TRAILING_QUESTION_REMOVED)
    for message in messages:
        if not message.content or message.content.isspace():
            if message.role == "user":
                notes.append(_EMPTY_QUESTION)
            elif message.role == "assistant" and not message.tool_calls:
                notes.append(_EMPTY_ANSWER)
                message.trained = False


def is_trained_answer(message: Message) -> bool:
    return message.trained and message.role == "assistant"


def _last_trained_answer(messages: list[Message]) -> int:
    for number in reversed(range(len(messages))):
        if is_trained_answer(messages[number]):
            return number
    raise no_answer("every answer is empty or has weight 0")
