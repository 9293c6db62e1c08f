"""Text that converts well, but is seldom what its owner wants to teach."""

import re

from converters.core.conversation import Conversation, Document, Item
from converters.core.notices import Notice, warning

_PREFORMATTED = warning(
    "preformatted",
    "{count} records hold chat markers such as <|im_start|>, which are trained as plain text and "
    "not as control tokens.",
    "Store them as `messages`, or remove the markers with a recipe's `replace`.",
)
_PLACEHOLDER = warning(
    "placeholder",
    "{count} records hold a placeholder such as {{{{name}}}}, which the model would learn as it "
    "stands.",
    "Fill it in, for example with a recipe's `replace`.",
)

_MARKER = (
    r"<\|[\w▁ ]{1,40}\|>|<｜[\w▁ ]{1,40}｜>|\[/?INST\]|<(?:start|end)_of_turn>|<reserved_\d{1,4}>"
    r"|\[gMASK\]"
)
_IN_TEXT, _AT_START = re.compile(_MARKER), re.compile(f"{_MARKER}|<s>|<bos>")
_AT_END = re.compile(rf"(?:{_MARKER}|</s>|<eos>)\s*$")
_NAME_GAP = re.compile(r"\{\{(?:model_)?(?:name|author)\}\}", re.IGNORECASE)


def note_suspicious_text(item: Item, notes: list[Notice]) -> None:
    if isinstance(item, Conversation) and item.messages:
        if _is_wrapped(item.messages[0].content, item.messages[-1].content):
            notes.append(_PREFORMATTED)
        for message in item.messages:
            text = message.content
            if "{{" in text and _NAME_GAP.search(text) and "```" not in text:
                notes.append(_PLACEHOLDER)
                break
    elif isinstance(item, Document) and (
        _IN_TEXT.search(item.text) or _is_wrapped(item.text, item.text)
    ):
        notes.append(_PREFORMATTED)


def _is_wrapped(first: str, last: str) -> bool:
    """A dialogue may well talk about markers. One that begins or ends in one was rendered."""
    ending = last[-64:]
    return bool(_AT_START.match(first) or (">" in ending and _AT_END.search(ending)))
