"""What is trained, and what happens to odd dialogues, whatever the template."""

import msgspec

from converters.core.conversation import Conversation, Message
from converters.core.errors import DroppedRecord
from converters.core.recipe import Trained


def no_answer(detail: str) -> DroppedRecord:
    return DroppedRecord("no_answer", detail)


def tidy(conversation: Conversation, notes: list[str]) -> None:
    """End on an answer, and train no empty one: it would teach the model to say nothing."""
    messages = conversation.messages
    if not messages or messages[-1].role != "assistant":
        while messages and messages[-1].role != "assistant":
            messages.pop()
        if not messages:
            raise no_answer("the conversation has no answer")
        notes.append("trailing_question_removed")
    for message in messages:
        if not message.content or message.content.isspace():
            if message.role == "user":
                notes.append("empty_question")
            elif message.role == "assistant" and not message.tool_calls:
                notes.append("empty_answer")
                message.trained = False


def with_trained(conversation: Conversation, train: Trained) -> Conversation:
    messages = conversation.messages
    if train != "everything" and not any(m.trained and m.role == "assistant" for m in messages):
        raise no_answer("every answer is empty or has weight 0")
    if train != "last":
        return conversation
    last = max(n for n, m in enumerate(messages) if m.trained and m.role == "assistant")
    earlier: list[Message] = [msgspec.structs.replace(m, trained=False) for m in messages[:last]]
    return msgspec.structs.replace(conversation, messages=earlier + messages[last:])


def openings(conversation: Conversation) -> list[Conversation]:
    """Every shorter conversation that ends on an answer, shortest first."""
    messages = conversation.messages
    ends = [n for n, m in enumerate(messages[:-1], 1) if m.role == "assistant" and m.trained]
    return [msgspec.structs.replace(conversation, messages=messages[:end]) for end in ends]
