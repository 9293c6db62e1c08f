"""A target is a layout with named columns and its trainers: one file in schemas/.

The commands import this module for their help, so it imports no NumPy.
"""

from functools import cache

import msgspec

from converters.core.errors import MindshardError
from converters.core.files.shipped import data_folder, declared_names

ALIGNED, SHIFTED, PACKED, SEQ2SEQ, PAIRED = "aligned", "shifted", "packed", "seq2seq", "paired"


class Stanza(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One of the YAML files that are saved with a set."""

    trainer: str
    about: str
    columns: list[str] | None = None  # if the trainer is not to load them all


class Target(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    layout: str
    columns: dict[str, str]  # name -> kind, in the order that the trainer takes them
    trainers: dict[str, Stanza]  # by file name; the first is printed


def trainers_of(layout: str) -> set[str]:
    """Those that take a layout's rows. Its plainest target has its name."""
    return {stanza.trainer for stanza in load_target(layout).trainers.values()}


def target_names() -> list[str]:
    return declared_names("schemas")


@cache
def load_target(name: str) -> Target:
    names = target_names()
    if name not in names:
        raise MindshardError(f"There is no target {name!r}. Choose one of: {', '.join(names)}.")
    return msgspec.yaml.decode((data_folder("schemas") / f"{name}.yaml").read_bytes(), type=Target)
