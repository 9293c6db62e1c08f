"""A source's own splits: their many names, and slices of them."""

import re

from converters.core.errors import MindshardError
from converters.core.recipe import SplitName

_ALIASES: dict[SplitName, tuple[str, ...]] = {
    "train": ("train", "training"),
    "validation": ("validation", "val", "valid", "eval", "dev"),
    "test": ("test", "testing"),
}
_SLICED = re.compile(r"([^\[\]+]+)(?:\[(-?\d+%?)?:(-?\d+%?)?\])?")


def standard_split(name: str) -> SplitName | None:
    """Also for `train_sft` or `validation_matched`."""
    for word in re.split(r"[^a-z]+", name.lower()):
        for split, aliases in _ALIASES.items():
            if word in aliases:
                return split
    return None


def parse_split(text: str) -> tuple[str, str | None, str | None]:
    match = _SLICED.fullmatch(text.replace(" ", ""))
    if not match:
        raise MindshardError(f"split {text!r}: write a name, `train[:100]` or `train[10%:20%]`.")
    return match[1], match[2], match[3]


def sliced(count: int, start: str | None, stop: str | None) -> range:
    def bound(text: str | None) -> int | None:
        if text and text.endswith("%"):
            return round(int(text[:-1]) * count / 100)
        return int(text) if text else None

    return range(count)[bound(start) : bound(stop)]
