"""The texts of items, as arrays of code points that NumPy can hash."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converters.core.conversation import Conversation, Document, GivenTokens, Item

Hashes = NDArray[np.uint64]
HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)  # odd, so that it has an inverse


def texts_of(item: Item, with_system: bool) -> list[str]:
    """Tool definitions are never among them."""
    assert not isinstance(item, GivenTokens)  # they refuse the options that compare texts
    if not isinstance(item, Conversation):
        return [item.text if isinstance(item, Document) else " ".join(map(str, item.ids.tolist()))]
    texts = []
    for message in item.every_message():
        if with_system or message.role != "system":
            texts += [message.reasoning, message.content]
            for call in message.tool_calls:
                texts += [call.name, *_values_in(call.arguments)]
    return list(filter(None, texts))


def _values_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _values_in(inner)
    else:
        yield str(value)


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def scrambled(values: Hashes) -> Hashes:
    """SplitMix64's last step: each bit of the result depends on every bit of the value."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values ^= values >> np.uint64(27)
    values *= np.uint64(0x94D049BB133111EB)
    values ^= values >> np.uint64(31)
    return values
