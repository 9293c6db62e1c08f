"""A part of a row as runs of text that are alike in kind and in whether they are trained."""

import codecs
from itertools import groupby
from typing import Literal, NamedTuple

import msgspec

from converters.core.arrays import IGNORE
from converters.layouts.stored import PartRole, RowPart
from converters.preview.detokenizer import Detokenizer

Kind = Literal["text", "control", "padding", "ids"]  # ids: no vocabulary spells them


class TokenRun(msgspec.Struct, frozen=True):
    start: int | None  # None for a last target, which has no position of its own
    tokens: int
    kind: Kind
    trained: bool
    text: str
    ids: list[int]  # of padding, only the first
    label: str | None = None  # where that is not the token itself


class DecodedPart(msgspec.Struct, frozen=True):
    role: PartRole
    file: str | None
    record: int | None
    start: int
    tokens: int
    trained_tokens: int
    runs: list[TokenRun]


class _Style(NamedTuple):
    kind: Kind
    trained: bool
    other_label: int | None
    is_last_target: bool


def decode(part: RowPart, detokenizer: Detokenizer) -> DecodedPart:
    ids, labels = part.ids.tolist(), part.labels.tolist()
    trained = part.is_trained.tolist()
    if part.last_target is not None:
        ids, labels = [*ids, part.last_target], [*labels, part.last_target]
        trained.append(True)
    pieces = {token: detokenizer.piece(token) for token in set(ids)}

    def style_at(place: int) -> _Style:
        token, label = ids[place], labels[place]
        kind: Kind = "text" if pieces[token] else "ids"
        if part.role == "padding":
            kind = "padding"
        elif token in detokenizer.controls:
            kind = "control"
        other = None if label in (token, IGNORE) else label
        return _Style(kind, trained[place], other, place == len(part.ids))

    groups = [(style, list(places)) for style, places in groupby(range(len(ids)), style_at)]
    # One decoder for all runs: a character whose bytes straddle two is shown in the second.
    utf8, runs = codecs.getincrementaldecoder("utf-8")("backslashreplace"), []
    for number, (style, places) in enumerate(groups, 1):
        own = ids[places[0] : places[-1] + 1]
        if style.kind == "text":
            is_final = number == len(groups) or groups[number][0].kind != "text"
            text = utf8.decode(b"".join(pieces[token] for token in own), is_final)
        else:
            text = _collapsed(own, style.kind, detokenizer)
        start = None if style.is_last_target else part.start + places[0]
        label = None if style.other_label is None else detokenizer.name(style.other_label)
        listed = own[:1] if style.kind == "padding" else own
        runs.append(TokenRun(start, len(own), style.kind, style.trained, text, listed, label))
    origin = part.role, part.file, part.record
    return DecodedPart(*origin, part.start, len(part.ids), part.trained_tokens, runs)


def _collapsed(ids: list[int], kind: Kind, detokenizer: Detokenizer) -> str:
    names = []
    for token, repeats in groupby(ids):
        name, count = str(token) if kind == "ids" else detokenizer.name(token), len(list(repeats))
        names.append(f"{name.strip() or name} ×{count:,}" if count > 1 else name)
    return " ".join(names)
