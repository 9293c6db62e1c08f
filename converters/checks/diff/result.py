"""What `diff` returns, and `--json` prints."""

from typing import Any, Literal

import msgspec


class SideSummary(msgspec.Struct, frozen=True):
    path: str
    format: str
    samples: int
    splits: dict[str, int]
    guesses: list[str]


class TokenExcerpt(msgspec.Struct, frozen=True, kw_only=True):
    """Some tokens of a sample, with the text around them."""

    split: str
    row: int  # from 0; the first, if the sample has several
    file: str | None
    record: int | None
    start: int  # within the sample
    tokens: int
    trained_tokens: int
    before: str
    text: str
    after: str
    ids: list[int]  # at most the first 64
    labels: list[int]


class ExcerptPair(msgspec.Struct, frozen=True):
    a: TokenExcerpt | None
    b: TokenExcerpt | None


class Difference(msgspec.Struct, frozen=True):
    kind: str
    of: Literal["mask", "tokens", "samples"]
    samples: int
    example: ExcerptPair


class ChangedSetting(msgspec.Struct, frozen=True):
    name: str
    a: Any
    b: Any


class Move(msgspec.Struct, frozen=True):
    split_in_a: str
    split_in_b: str
    samples: int


class Diff(msgspec.Struct, frozen=True, kw_only=True):
    """Each sample is in one of the five counts. A pair of samples counts once."""

    agree: bool
    same: int
    other_mask: int
    other_tokens: int
    only_in_a: int
    only_in_b: int
    a: SideSummary
    b: SideSummary
    differences: list[Difference]  # the commonest first
    settings: list[ChangedSetting]
    moved: list[Move]
    trained_in_a_held_out_in_b: dict[str, int]  # by B's split
    faults: list[str]  # what else rules out agreement
    remarks: list[str]
