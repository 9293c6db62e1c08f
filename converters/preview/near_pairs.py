"""Near copies beside their originals, with what differs marked."""

from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

import msgspec

from converters.core.errors import MindshardError
from converters.core.rejects import NearPair, ShownRecord
from converters.preview.detokenizer import Detokenizer

_CONTEXT, _MOST_CHARACTERS = 80, 4000


class MarkedRecord(NamedTuple):
    record: ShownRecord
    pieces: list[tuple[str, bool]]  # each with whether it differs


class MarkedPair(NamedTuple):
    percent_alike: int
    sides: list[MarkedRecord]  # the one that is kept, then its copy


def marked_pairs(path: Path, detokenizer: Detokenizer) -> list[MarkedPair]:
    try:
        pairs = msgspec.json.decode(path.read_bytes(), type=list[NearPair])
    except (OSError, ValueError) as error:
        raise MindshardError(f"{path.name} is missing or damaged.") from error
    return [_marked(pair, detokenizer) for pair in pairs]


def _marked(pair: NearPair, detokenizer: Detokenizer) -> MarkedPair:
    sides = [MarkedRecord(pair.original, []), MarkedRecord(pair.copy, [])]
    first, second = (_text(side.record.ids, detokenizer) for side in sides)
    for change, a, b, c, d in SequenceMatcher(None, first, second).get_opcodes():
        for side, text in zip(sides, (first[a:b], second[c:d]), strict=True):
            if len(text) > 3 * _CONTEXT:
                text = f"{text[:_CONTEXT]} […] {text[-_CONTEXT:]}"
            side.pieces.append((text, change != "equal"))
    return MarkedPair(pair.percent_alike, sides)


def _text(ids: list[int], detokenizer: Detokenizer) -> str:
    pieces = (detokenizer.piece(token) or b"[%d]" % token for token in ids)
    return b"".join(pieces).decode(errors="replace")[-_MOST_CHARACTERS:]
