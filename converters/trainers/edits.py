"""Changes to a YAML file, as data. Only `round_trip`, which makes them, needs ruamel."""

from dataclasses import dataclass
from typing import Any

Keys = tuple[Any, ...]  # a number is a place in a list


@dataclass(frozen=True)
class SameAs:
    """The value at `keys`. It becomes an alias, if that has an anchor."""

    keys: Keys


REMOVED = object()


@dataclass(frozen=True)
class YamlEdit:
    keys: Keys
    value: Any  # or REMOVED
    with_aliases: bool = False  # whether every alias of the old value changes too
