"""A record that another tool has tokenised, as its samples: unpacked, unpadded and not shifted.

    input_ids       Q  Q  A  A  q  a  pad
    labels          -  -  A  A  -  a  -       or a mask, or neither; in place or shifted
    position_ids    0  1  2  3  0  1  0       or seq_lengths 4 2, or actual_seq_len 4 6 7
    attention_mask  1  1  1  1  2  2  0       or only ones and zeros

Each record is judged alone, so the result depends on no other. A row that shows no boundaries is
one sample, as it was for its trainer.
"""

from collections.abc import Mapping
from enum import Enum
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from converters.core.arrays import IGNORE, BoolVector, IntVector, TokenIds
from converters.core.errors import MalformedRecord
from converters.layouts.foreign import label_shift

IDS = "input_ids"
MASKS = ("loss_mask", "completion_mask", "assistant_masks")
_ONE_FOR_EACH_TOKEN = ("labels", *MASKS, "attention_mask", "position_ids")
OPTIONAL_COLUMNS = (*_ONE_FOR_EACH_TOKEN, "seq_lengths", "actual_seq_len")
_LARGEST_ID = 2**31 - 1
_SHORTEST_PADDING = 4  # of an id that is not known to pad
_LONGEST_REAL_RUN = 16  # of one id, at an end of a sample

Columns = dict[str, IntVector]


class Guess(Enum):
    """What the record left open, and how it was taken."""

    LABELS_IN_PLACE = "its labels fit in place and shifted alike, and were taken as in place"
    MASK_IN_PLACE = "its loss_mask has no labels to show a shift, and was taken as in place"
    LABELS_OVER_MASK = "its mask hides tokens that its labels train, and the labels were followed"
    PADDING_UNTRAINED = "its labels train padding, which was left out"
    PADDING_KEPT = "an end looks like padding, but has no attention_mask, and was kept"


class TokenSample(NamedTuple):
    """Each label stands at its own token, so the first is never predicted."""

    ids: TokenIds
    labels: TokenIds


class Unpacked(NamedTuple):
    samples: list[TokenSample]
    was_shifted: bool
    packed_by: tuple[str, ...]  # the columns that part it into several samples
    guesses: tuple[Guess, ...]
    padding: int  # positions that are in no sample


def unpack(record: Mapping[str, Any], pad: int | None = None) -> Unpacked:
    """`record` has lists or arrays, and may have other fields. Raises `MalformedRecord`.

    Without an `attention_mask`, an untrained run of one id at the end is padding if it is long,
    or if that id is `pad`.
    """
    columns, guesses = _columns(record), list[Guess]()
    ids, labels = columns[IDS], _labels(columns, guesses)
    real = _real_positions(columns)
    starts = _starts_by_column(columns, labels, real)
    if real is not None:
        ids, labels = ids[real], labels[real]
        if _trains_padding(columns, real):
            guesses.append(Guess.PADDING_UNTRAINED)
    bounds = np.unique(np.concatenate([[0, len(ids)], *starts.values()])) if starts else None
    ends = [len(ids)] if bounds is None else bounds[1:].tolist()
    is_shifted = _is_shifted(ids, labels, ends) if "labels" in columns else False
    if is_shifted is None:
        guesses.append(Guess.LABELS_IN_PLACE)
    ends = _without_padding(ids, labels, ends, bool(is_shifted))
    packed_by = _agreeing_columns(starts, ends)
    if real is not None:
        _refuse_holes(real, ends)
    # TRL, which writes seq_lengths, ignores each first label. Some templates give all of them one.
    moves_targets = labels[0] == IGNORE and "seq_lengths" not in columns
    cut = _shifted_sample if is_shifted else _sample_and_target if moves_targets else _sample
    samples = [cut(ids, labels, start, end) for start, end in pairwise([0, *ends])]
    padding = len(columns[IDS]) - ends[-1]
    if "attention_mask" not in columns and not padding:
        last = _trimmed(samples[-1], pad)
        samples[-1], padding = last, len(samples[-1].ids) - len(last.ids)
    if "attention_mask" not in columns and _looks_padded(samples[0].ids, samples[-1].ids, pad):
        guesses.append(Guess.PADDING_KEPT)
    # A shifted mask never marks a sample's last token.
    is_only_mask = "loss_mask" in columns and "labels" not in columns
    if is_only_mask and all(sample.labels[-1] == IGNORE for sample in samples):
        guesses.append(Guess.MASK_IN_PLACE)
    return Unpacked(samples, bool(is_shifted), packed_by, tuple(guesses), padding)


def _columns(record: Mapping[str, Any]) -> Columns:
    columns = {IDS: integers(IDS, record[IDS])}
    count = len(columns[IDS])
    if not count:
        raise MalformedRecord(f"'{IDS}' is empty")
    for name in OPTIONAL_COLUMNS:
        if (value := record.get(name)) is None:
            continue
        columns[name] = integers(name, value)
        if name in _ONE_FOR_EACH_TOKEN and len(columns[name]) != count:
            raise MalformedRecord(
                f"'{name}' has {len(columns[name]):,} values, but '{IDS}' has {count:,}. "
                "A causal model needs one for each token"
            )
    return columns


def as_array(value: Any) -> IntVector:
    try:
        return np.asarray(value)
    except ValueError:  # lists of several lengths
        return np.asarray(None)


def integers(name: str, value: Any) -> IntVector:
    values = as_array(value)
    if values.ndim == 2 and len(values) == 1:  # as `return_tensors` gives one text
        values = values[0]
    if values.ndim != 1 or values.dtype.kind not in ("iufb" if "mask" in name else "iuf"):
        raise MalformedRecord(f"'{name}' must be one list of whole numbers")
    least, most = IGNORE if name == "labels" else 0, 1 if name in MASKS else _LARGEST_ID
    if values.dtype.kind == "f" or (len(values) and (values.min() < least or values.max() > most)):
        is_wrong = (values < least) | (values > most) | (values != np.floor(values))
        if is_wrong.any():
            place = int(is_wrong.argmax())
            wanted = "0 or 1" if most == 1 else f"a whole number from {least} to {most:,}"
            raise MalformedRecord(f"{name}[{place}] is {values[place]}, but must be {wanted}")
    return values.astype(np.int32)


def _labels(columns: Columns, guesses: list[Guess]) -> IntVector:
    """As in TRL, its masks count only without labels. As in Megatron, `loss_mask` always does."""
    labels = columns.get("labels", columns[IDS])
    for name in MASKS:
        if name not in columns:
            continue
        if name == "loss_mask" or "labels" not in columns:
            labels = np.where(columns[name], labels, np.int32(IGNORE))
        elif (labels[columns[name] == 0] != IGNORE).any() and not guesses:
            guesses.append(Guess.LABELS_OVER_MASK)
    if (is_wrong := (labels < 0) & (labels != IGNORE)).any():
        place = int(is_wrong.argmax())
        raise MalformedRecord(
            f"labels[{place}] is {labels[place]}. A token that is not trained must have {IGNORE}"
        )
    return labels


def _real_positions(columns: Columns) -> IntVector | None:
    """None if all are."""
    mask = columns.get("attention_mask")
    if mask is None or mask.all():
        return None
    if not mask.any():
        raise MalformedRecord("'attention_mask' is 0 for every token")
    return np.flatnonzero(mask)


def _trains_padding(columns: Columns, real: IntVector) -> bool:
    if "labels" not in columns:
        return False
    is_trained = (columns["labels"] != IGNORE) & (columns.get("loss_mask", 1) != 0)
    is_trained[real] = False
    return bool(is_trained.any())


def _starts_by_column(columns: Columns, labels: IntVector, real: IntVector | None) -> Columns:
    """Where each column begins a further sample, counted among the real tokens."""
    kept, width = slice(None) if real is None else real, len(columns[IDS])
    count, starts = width if real is None else len(real), {}
    if "attention_mask" in columns and columns["attention_mask"].max() > 1:
        starts["attention_mask"] = np.flatnonzero(np.diff(columns["attention_mask"][kept])) + 1
    if "position_ids" in columns:
        positions = columns["position_ids"][kept]
        starts["position_ids"] = breaks = np.flatnonzero(np.diff(positions) != 1) + 1
        if len(jumps := breaks[positions[breaks] != 0]):
            raise MalformedRecord(
                f"'position_ids' go from {positions[jumps[0] - 1]} to {positions[jumps[0]]}. "
                "They must count up by one, and start again from 0 with each sample"
            )
    for name in ("seq_lengths", "actual_seq_len"):
        if name not in columns:
            continue
        ends = columns[name].cumsum() if name == "seq_lengths" else columns[name]
        if not len(ends) or (np.diff(ends) < 0).any():
            raise MalformedRecord(f"'{name}' must give the samples of the row, in their order")
        if (
            ends[-1] != count
            and not _untrained_run_start(columns[IDS], labels) <= ends[-1] <= width
        ):
            raise MalformedRecord(f"'{name}' covers {ends[-1]:,} tokens, but '{IDS}' has {width:,}")
        if real is not None and ends[-1] != count:  # they count the padding too
            ends = real.searchsorted(ends)
        starts[name] = np.unique(ends[(ends > 0) & (ends < count)])
    return {name: places for name, places in starts.items() if len(places)}


def _is_one_id(ids: IntVector) -> bool:
    return bool(len(ids) and (ids == ids[0]).all())


def _is_shifted(ids: IntVector, labels: IntVector, ends: list[int]) -> bool | None:
    """None if both readings fit equally well."""
    is_trained = labels != IGNORE
    if not is_trained.any():
        return False
    is_own = labels == ids
    is_next = np.append(labels[:-1] == ids[1:], False)
    if (is_own == is_trained).all() and (is_own & ~is_next).any():  # nearly every record
        return False
    # Where two samples meet, a label can be a last target that the ids do not hold.
    lasts = np.array(ends) - 1
    in_place = _fit(labels, is_trained, is_own, lasts[:-1] + 1)
    shifted = _fit(labels, is_trained, is_next, lasts)
    if in_place is None and shifted is None:
        is_twice = label_shift([(ids, labels)]) == 2
        raise MalformedRecord(
            f"'labels' are not the '{IDS}', in place or shifted by one. "
            + ("They are shifted twice" if is_twice else f"Untrained tokens must have {IGNORE}")
        )
    if in_place is None or shifted is None:
        return in_place is None
    return None if in_place == shifted else shifted > in_place


def _fit(
    labels: IntVector, is_trained: BoolVector, is_right: BoolVector, free: IntVector
) -> tuple[int, int] | None:
    """How well a reading fits, the more the better. None if it does not.

    Some templates train a stop token where the next turn begins: one id, at single places.
    """
    is_other = is_trained & ~is_right
    is_other[free] = False
    others, right = np.flatnonzero(is_other), int(is_right.sum())
    if len(others) and not (right and _is_one_id(labels[others]) and 1 not in np.diff(others)):
        return None
    return -len(others), right


def _without_padding(
    ids: IntVector, labels: IntVector, ends: list[int], is_shifted: bool
) -> list[int]:
    """Packers mark the padding as further samples: one, or one for each token."""
    if len(ends) == 1:
        return ends
    start = _untrained_run_start(ids, labels)
    # Its first label can be the last target of the sample before it.
    if not is_shifted and start < len(ids) and ids[start - 1] == ids[-1] and start not in ends:
        start -= 1
    return ends[: int(np.searchsorted(ends, start)) + 1]


def _untrained_run_start(ids: IntVector, labels: IntVector) -> int:
    """Where the untrained run of one id at the end begins."""
    others = np.flatnonzero((ids != ids[-1]) | (labels != IGNORE))
    return int(others[-1]) + 1 if len(others) else 0


def _agreeing_columns(starts: Columns, ends: list[int]) -> tuple[str, ...]:
    inner = {name: places[places < ends[-1]].tolist() for name, places in starts.items()}
    names = tuple(name for name, places in inner.items() if places)
    if any(inner[name] != ends[:-1] for name in names):
        raise MalformedRecord(
            " and ".join(f"'{name}'" for name in names) + " part the row at different places"
        )
    return names


def _refuse_holes(real: IntVector, ends: list[int]) -> None:
    for place in (np.flatnonzero(np.diff(real) > 1) + 1).tolist():
        if place < ends[-1] and place not in ends:
            raise MalformedRecord(
                f"attention_mask[{real[place - 1] + 1}] is 0 within a sample. "
                "Only padding, before or after a sample, can be hidden"
            )


def _sample(ids: IntVector, labels: IntVector, start: int, end: int) -> TokenSample:
    return TokenSample(ids[start:end], labels[start:end])


def _sample_and_target(ids: IntVector, labels: IntVector, start: int, end: int) -> TokenSample:
    """A first label that is not its own token is the last target of the sample before."""
    own_ids, own_labels = ids[start:end], labels[start:end].copy()
    if own_labels[0] != own_ids[0]:
        own_labels[0] = IGNORE
    if end < len(ids) and (target := labels[end]) != IGNORE:
        is_before_padding = (
            end + 1 < len(ids) and _untrained_run_start(ids[end:], labels[end:]) == 1
        )
        if target != ids[end] or (is_before_padding and ids[end] == ids[-1]):
            return TokenSample(np.append(own_ids, target), np.append(own_labels, target))
    return TokenSample(own_ids, own_labels)


def _shifted_sample(ids: IntVector, labels: IntVector, start: int, end: int) -> TokenSample:
    """The last target may be stored only as a label."""
    own_ids, own_labels = ids[start:end], np.insert(labels[start:end], 0, IGNORE)
    if own_labels[-1] == IGNORE:
        return TokenSample(own_ids, own_labels[:-1])
    return TokenSample(np.append(own_ids, own_labels[-1]), own_labels)


def _looks_padded(first: TokenIds, last: TokenIds, pad: int | None) -> bool:
    for ids in (first, last[::-1]):
        least = 2 if ids[0] == pad else _LONGEST_REAL_RUN + 1
        if len(ids) >= least and ids[0] == ids[1] and _is_one_id(ids[:least]):
            return True
    return False


def _trimmed(sample: TokenSample, pad: int | None) -> TokenSample:
    ids, labels = sample
    if labels[-1] != IGNORE:
        return sample
    end = max(1, _untrained_run_start(ids, labels))
    is_padding = ids[-1] == pad or len(ids) - end >= _SHORTEST_PADDING
    return TokenSample(ids[:end], labels[:end]) if is_padding else sample
