"""Late imports of optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from converters.core.errors import MindshardError


class MissingExtra(MindshardError, ImportError):
    """An optional dependency is not installed."""


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Wrap an import, so that its failure names the extra that provides it."""
    try:
        yield
    except ImportError as error:
        raise MissingExtra(
            f"{purpose} needs the '{extra}' extra ({error}). "
            f"In a checkout of mindshard, run: pip install '.[{extra}]'"
        ) from error
