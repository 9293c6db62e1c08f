"""What the first rows of another writer show: which columns it has, and what pads them."""

from collections import Counter
from typing import Any

import numpy as np

from converters.core.arrays import IGNORE, IntVector
from converters.core.errors import MalformedRecord
from converters.core.manifest import SpecialIds
from converters.layouts.columns import SIDES
from converters.layouts.tokenised import IDS, MASKS, OPTIONAL_COLUMNS, as_array, integers

Record = dict[str, Any]

_OF_A_SEQUENCE = (IDS, *OPTIONAL_COLUMNS)
_TRAINED_BY = ("labels", *MASKS)
# TRL's pairs have the prompt apart from the answers. Its earlier releases have the second names.
_PARTS = [tuple(f"{part}_{end}" for part in ("prompt", *SIDES)) for end in ("ids", IDS)]
KNOWN = frozenset(
    {*_OF_A_SEQUENCE, "target_ids", *_PARTS[0], *_PARTS[1]}
    | {f"{side}_{name}" for side in SIDES for name in _OF_A_SEQUENCE}
)


def sequences_of(record: Record) -> list[Record]:
    """One, or the two of a pair, each under the usual column names."""
    if record.get(IDS) is not None:
        own = {name: record[name] for name in _OF_A_SEQUENCE if record.get(name) is not None}
        if "labels" not in own and record.get("target_ids") is not None:
            own["labels"] = record["target_ids"]
        if has_dense_mask(own):
            del own["attention_mask"]
        return [own]
    for names in _PARTS:
        if all(record.get(name) is not None for name in names):
            prompt, *answers = (integers(name, record[name]) for name in names)
            return [_after_prompt(prompt, answer) for answer in answers]
    if all(record.get(f"{side}_{IDS}") is not None for side in SIDES):
        found = ({name: record.get(f"{side}_{name}") for name in _OF_A_SEQUENCE} for side in SIDES)
        return [sequences_of(side)[0] for side in found]
    raise MalformedRecord(
        f"has no '{IDS}'. Its columns are: {', '.join(record)}. Only tokenised data can be "
        "compared, so run `mindshard convert` on text first"
    )


def has_dense_mask(record: Record) -> bool:
    mask = record.get("attention_mask")
    return mask is not None and 1 < as_array(record[IDS]).size ** 2 == as_array(mask).size


def _after_prompt(prompt: IntVector, answer: IntVector) -> Record:
    ids = np.concatenate([prompt, answer])
    return {IDS: ids, "completion_mask": np.arange(len(ids)) >= len(prompt)}


def says_what_is_trained(sequence: Record) -> bool:
    return any(name in sequence for name in _TRAINED_BY)


class Padding:
    """For rows of one length with no `attention_mask`: the id that repeats at their ends."""

    def __init__(self, sequences: list[Record], known: SpecialIds | None) -> None:
        """Where nothing repeats, the other side's pad id is the best guess."""
        rows = [one[IDS] for one in sequences if "attention_mask" not in one]
        rows = rows if len({len(row) for row in rows}) == 1 and len(rows[0]) > 1 else []
        right = Counter(int(row[-1]) for row in rows if row[-1] == row[-2])
        left = Counter(int(row[0]) for row in rows if row[0] == row[1])
        usual = known.pad if known and rows else None
        self.id: int | None = next((pad for pad, _ in (right or left).most_common(1)), usual)
        self.is_on_left = self.id in left
        self.is_eos = known is not None and self.id is not None and self.id == known.eos

    def without(self, sequence: Record) -> Record:
        """Untrained padding at the end is left to `unpack`. This takes away any other."""
        if self.id is None or "attention_mask" in sequence:
            return sequence
        is_told = says_what_is_trained(sequence)
        if is_told and not self.is_on_left:
            return sequence
        ids = as_array(sequence[IDS]).ravel()
        real = np.flatnonzero(ids != self.id)
        if not len(real) or any(as_array(value).shape != ids.shape for value in sequence.values()):
            return sequence
        start = int(real[0]) if self.is_on_left else 0
        if "labels" in sequence:  # padding that is trained is a difference
            start = min(start, int(np.argmax(np.asarray(sequence["labels"]) != IGNORE)))
        end = len(ids) if is_told else int(real[-1]) + 1 + self.is_eos
        return {name: value[start:end] for name, value in sequence.items()}
