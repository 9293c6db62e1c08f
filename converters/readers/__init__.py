"""Reading shards. This needs only NumPy; `.pytorch` and `.mindspore` need their framework."""

from converters.readers.sampler import ShardSampler
from converters.readers.shards import open_shards

__all__ = ["ShardSampler", "open_shards"]
