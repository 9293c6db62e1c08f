"""MindSpore's shuffle: GNU libstdc++'s `std::shuffle`, driven by `minstd_rand0`."""

import numpy as np
from numpy.typing import NDArray

from converters.core.errors import MindshardError
from converters.trainers.order import TrainerName

MOST_SHUFFLED_ROWS = 100_000_000  # above this, MindSpore shuffles within windows
_UNSET_SEED = 5489
_MODULUS, _MULTIPLIER = 2**31 - 1, 16807
_RANGE = _MODULUS - 2  # the largest draw
_LARGEST_PAIRED = 46340  # up to here, one draw serves two swaps
_AHEAD = 1024  # draws tried at once: about the usual distance between rejections
_BLOCK = 1 << 16
_POWERS = np.array([pow(_MULTIPLIER, n + 1, _MODULUS) for n in range(_AHEAD)])


class Shuffler:
    """The order of all rows in each epoch. A `world_size` of None means an unsharded dataset."""

    def __init__(self, rows: int, seed: int) -> None:
        self._rows, self._seed = rows, seed
        self._last: tuple[int, bool, NDArray[np.int32]] | None = None

    def check(self, trainer: TrainerName, world_size: int | None) -> None:
        if self._rows > MOST_SHUFFLED_ROWS:
            raise MindshardError(
                f"MindSpore's shuffle cannot be followed above {MOST_SHUFFLED_ROWS:,} rows, and "
                f"there are {self._rows:,}. Convert with --shuffle and read in stored order."
            )
        is_unsharded = world_size is None or (trainer, world_size) == ("pynative", 1)
        if self._seed == _UNSET_SEED and is_unsharded:
            raise MindshardError(
                f"MindSpore takes seed {self._seed} for no seed at all. Use another."
            )

    def order(self, epoch: int, trainer: TrainerName, world_size: int | None) -> NDArray[np.int32]:
        epoch = 0 if trainer == "pynative" else epoch
        compounds = world_size is None  # each epoch then shuffles the order of the one before
        first = 0 if compounds else epoch
        if self._last and self._last[1] == compounds and first <= self._last[0] <= epoch:
            done, _, order = self._last
        else:
            done, order = first, self._of_epoch(first)
        for later in range(done + 1, epoch + 1):
            order = order[self._of_epoch(later)]
        self._last = epoch, compounds, order
        return order

    def _of_epoch(self, epoch: int) -> NDArray[np.int32]:
        return permutation(self._rows, (self._seed + epoch + 1) % 2**32)


class _Generator:
    def __init__(self, seed: int) -> None:
        self._state = seed % _MODULUS or 1

    def below(self, bounds: NDArray[np.int64]) -> NDArray[np.int64]:
        """A number under each bound in turn. A draw past the last whole multiple is thrown away."""
        scales = _RANGE // bounds
        limits, states = bounds * scales, np.empty_like(bounds)
        done = 0
        while done < len(bounds):
            wanted = limits[done : done + _AHEAD]
            tried = self._state * _POWERS[: len(wanted)] % _MODULUS
            rejected = tried > wanted
            good = int(rejected.argmax()) if rejected.any() else len(wanted)
            states[done : done + good] = tried[:good]
            self._state = int(tried[min(good, len(wanted) - 1)])
            done += good
        return (states - 1) // scales


def permutation(count: int, seed: int) -> NDArray[np.int32]:
    generator, order = _Generator(seed), np.zeros(count, np.int32)
    cells = order.data
    for start in range(1, count, _BLOCK):
        if count > _LARGEST_PAIRED:
            partners = generator.below(np.arange(start, min(start + _BLOCK, count)) + 1)
        else:
            partners = _paired_partners(generator, count)
        # Position i still holds i when its turn comes.
        for position, partner in enumerate(partners.tolist(), start):
            cells[position] = cells[partner]
            cells[partner] = position
    return order


def _paired_partners(generator: _Generator, count: int) -> NDArray[np.int64]:
    single = generator.below(np.full(1 - count % 2, 2))
    firsts = np.arange(1 + len(single), count, 2)
    pairs = np.divmod(generator.below((firsts + 1) * (firsts + 2)), firsts + 2)
    return np.concatenate([single, np.column_stack(pairs).ravel()])
