"""Array types that tell dtype and shape, and the label that the loss ignores."""

from typing import Any, TypeAlias

import numpy as np

IGNORE = -100

TokenIds: TypeAlias = np.ndarray[tuple[int], np.dtype[np.int32]]  # ids or labels, end to end
TokenPairs: TypeAlias = np.ndarray[tuple[int, int], np.dtype[np.int32]]  # [tokens, (id, label)]
IntVector: TypeAlias = np.ndarray[tuple[int], np.dtype[np.signedinteger[Any]]]
BoolVector: TypeAlias = np.ndarray[tuple[int], np.dtype[np.bool_]]
IntMatrix: TypeAlias = np.ndarray[tuple[int, int], np.dtype[np.signedinteger[Any]]]
FloatVector: TypeAlias = np.ndarray[tuple[int], np.dtype[np.float64]]
FloatMatrix: TypeAlias = np.ndarray[tuple[int, int], np.dtype[np.float64]]
BoolMatrix: TypeAlias = np.ndarray[tuple[int, int], np.dtype[np.bool_]]
Table: TypeAlias = np.ndarray[tuple[int], np.dtype[np.void]]  # entries with named fields

Batch: TypeAlias = dict[str, Any]  # columns by name, each stacked over the rows


def starts_of(sizes: IntVector) -> IntVector:
    """Where each piece begins, when pieces of these sizes lie end to end."""
    starts: IntVector = sizes.cumsum() - sizes
    return starts


def places_within(sizes: IntVector) -> IntVector:
    """0, 1, 2, ... anew for each piece."""
    return np.arange(sizes.sum()) - starts_of(sizes).repeat(sizes)


def evenly_spaced(count: int, most: int) -> list[int]:
    """Up to `most` of the numbers below `count`, from the first to the last."""
    numbers: list[int] = np.linspace(0, count - 1, min(count, most), dtype=int).tolist()
    return numbers
