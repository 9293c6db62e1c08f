"""Both loaders against MindDataset's own shuffle and ranks."""

import pytest

from converters import MindshardError
from converters.readers import ShardSampler


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (100_000_001, {"shuffle": True}, "above 100,000,000"),
        (10, {"rank": 2, "world_size": 2}, "rank 2 does not exist"),
        (10, {"world_size": 2}, "Pass `rank`"),
        (10, {"start_step": 11}, "past the end"),
        (10, {"shuffle": True, "seed": 5489}, "no seed at all"),
    ],
)
def test_what_cannot_be_followed_is_refused(rows, options, message):
    with pytest.raises(MindshardError, match=message):
        ShardSampler(rows, **options)
