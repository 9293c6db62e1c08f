"""The declarative description of a row layout: one file in schemas/."""

from functools import cache
from typing import Literal

import msgspec

from converters.core.data_files import data_folder, declared_names
from converters.core.errors import MindshardError

IGNORE = -100  # the label of a position that is not trained

Content = Literal[
    "tokens",
    "labels",
    "attention_mask",
    "loss_mask",
    "positions",
    "sample_ends",
    "causal_mask",
    "images",
]
Layout = Literal["aligned", "shifted", "packed", "seq2seq"]


class Target(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    layout: Layout
    columns: dict[str, Content]  # in the order that the trainer takes them
    trainers: dict[str, str]  # file name -> MindFormers YAML; the first is printed


@cache
def load_target(name: str) -> Target:
    names = declared_names("schemas")
    if name not in names:
        raise MindshardError(f"There is no target {name!r}. Choose one of: {', '.join(names)}.")
    return msgspec.yaml.decode((data_folder("schemas") / f"{name}.yaml").read_bytes(), type=Target)
