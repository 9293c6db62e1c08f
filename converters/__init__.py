"""Chat data to MindRecord shards that MindSpore and PyTorch read identically."""

from typing import TYPE_CHECKING, Any

from converters.core.errors import MindshardError
from converters.core.version import VERSION as __version__

if TYPE_CHECKING:
    from converters.pipeline.api import convert

__all__ = ["MindshardError", "__version__", "convert"]


def __getattr__(name: str) -> Any:
    """Readers and `--help` should not pay for importing the pipeline."""
    if name != "convert":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from converters.pipeline.api import convert

    return convert
