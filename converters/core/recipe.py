"""Everything that decides the bytes of an output, and nothing that does not."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from converters.core import limits
from converters.core.conversation import Role
from converters.core.family import Family

Slot = Literal[
    "conversation", "role", "content", "system", "question", "input", "answer", "history",
    "tools", "text",
]  # fmt: skip
Truncation = Literal["right", "left", "turns", "drop"]
Trained = Literal["answers", "last", "everything"]
TokenId = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]


class Source(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Records that are read in the same way."""

    path: str
    encoding: str = "utf-8"
    fields: dict[Slot, str] = {}
    roles: dict[str, Role] = {}


class Recipe(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """One conversion."""

    sources: Annotated[list[Source], Meta(min_length=1)]
    tokenizer: str
    template: str | Family | None = None
    target: str = "aligned"
    seq_length: Annotated[int, Meta(ge=1, le=limits.SEQ_LENGTH)] = 4096
    truncate: Truncation = "right"
    train: Trained = "answers"
    shards: Annotated[int, Meta(ge=1, le=limits.SHARDS)] = 1
    seed: Annotated[int, Meta(ge=0, le=2**31 - 1)] = 0
    pack_slots: Annotated[int, Meta(ge=2, le=limits.SEQ_LENGTH)] = 128
    bos_id: TokenId | None = None
    eos_id: TokenId | None = None
    pad_id: TokenId | None = None
    date: Annotated[str, Meta(pattern=r"^\d{4}-\d\d-\d\d$")] = "2024-07-26"
    encoder: Literal["auto", "fast", "reference"] = "auto"
    writer: Literal["builtin", "mindspore"] = "builtin"
    description: str = "mindshard"
    skip_bad: bool = False
    compat: bool = False
