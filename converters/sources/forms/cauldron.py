"""The Cauldron: exchanges about a list of images."""

from converters.core.conversation import IMAGE_MARK, Conversation, Message
from converters.sources.fields import as_list, as_object, as_text
from converters.sources.forms.dialogue_fields import DIALOGUE_FIELDS, complete_dialogue
from converters.sources.forms.form import Fields, Form
from converters.sources.forms.turns import TurnReader
from converters.sources.images import IMAGE_FIELDS, listed_images
from converters.sources.leftovers import TURN


def _read(fields: Fields, turns: TurnReader) -> Conversation:
    """Trimmed exchanges, with all images before the first question."""
    messages = []
    for number, entry in enumerate(as_list("texts", fields.pop("texts"))):
        exchange = turns.leftovers.fields_of(as_object(f"texts[{number}]", entry))
        for role in ("user", "assistant"):
            text = as_text(f"texts[{number}].{role}", exchange.pop(role, None))
            messages.append(Message(role, text.strip()))
        turns.leftovers.add(exchange, TURN)
    if messages:
        count = len(listed_images(fields))
        messages[0].content = IMAGE_MARK * count + messages[0].content
        messages[0].images = (None,) * count
    conversation = complete_dialogue(fields, turns, messages)
    conversation.is_visual = True
    return conversation


CAULDRON = Form("cauldron", ("texts",), _read, (*DIALOGUE_FIELDS, *IMAGE_FIELDS))
