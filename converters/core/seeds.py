"""Random numbers that a recipe's seed decides."""

import zlib

import numpy as np


def random_state(seed: int, *purpose: object) -> "np.random.RandomState":
    """A stream for each purpose. RandomState, unlike Generator, is the same in every NumPy.

    The type is in quotes, since NumPy imports its random numbers only when they are named.
    """
    return np.random.RandomState([seed, zlib.crc32(repr(purpose).encode())])
