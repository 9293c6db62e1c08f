"""A tokenizer as plain data, which can be hashed and sent to a worker."""

from dataclasses import dataclass, field
from typing import Any

from converters.core.family import AppendedTokens, Ranks


@dataclass(frozen=True)
class TokenizerSpec:
    """All that a worker needs to build the tokenizer, without touching the model's files."""

    name: str
    format: str  # a key of FORMATS
    data: bytes = field(repr=False)
    ranks: Ranks | None = None
    added_tokens: dict[int, dict[str, Any]] = field(default_factory=dict)
    token_texts: dict[str, str | None] = field(default_factory=dict)  # those configured
    configured_ids: dict[str, list[int]] = field(default_factory=dict)
    adds_bos: bool | None = None
    adds_eos: bool | None = None
    processor_folder: str | None = None
    processor_settings: tuple[Any, ...] = ()  # only so that a change to them is noticed
    named_tokens: dict[str, str] = field(default_factory=dict)  # `sep_token` and so on
    appended: tuple[AppendedTokens, ...] = ()  # used if one follows as many pieces as the file has
