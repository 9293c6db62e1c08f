"""`--decontaminate`: the test sets are read once, before any worker starts."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from converters.cleaning.contamination import SHORTEST_ITEM, ForbiddenRuns
from converters.core.errors import MindshardError
from converters.core.notices import Notices, remark, warning
from converters.core.recipe import HUB_PREFIX, Source
from converters.sources.held_out import items_of

_COMPARED = remark(
    "compared_with_tests",
    "Compared with the {count} test item{s} in {names} (fingerprint {fingerprint}).",
)
_TOO_SHORT = warning(
    "test_items_too_short",
    "{count} test items are not looked for, first {first}. They have no text of "
    f"{SHORTEST_ITEM // 2} words or {SHORTEST_ITEM} Chinese characters.",
    "Use a --filter for them.",
    manual="See [test sets](cleaning.md#test-sets).",
)


def forbidden_runs(test_sets: list[str | Source], base: Path, notices: Notices) -> ForbiddenRuns:
    sources = [_as_source(entry) for entry in test_sets]
    runs = ForbiddenRuns.of(item for source in sources for item in _items(source, base, notices))
    names = ", ".join(source.title for source in sources)
    if len(runs.too_short) == len(runs.places):
        raise MindshardError(f"--decontaminate {names}: no item has a text that is long enough.")
    fingerprint = hashlib.sha256(runs.runs).hexdigest()[:12]  # a repeat shows if the sets changed
    notices.add(_COMPARED.filled(len(runs.places), names=names, fingerprint=fingerprint))
    if runs.too_short:
        notices.add(_TOO_SHORT.filled(len(runs.too_short), first=runs.places[runs.too_short[0]]))
    return runs


def _as_source(entry: str | Source) -> Source:
    if isinstance(entry, Source):
        return entry
    is_hub = entry.startswith(HUB_PREFIX)
    return Source(hub=entry.removeprefix(HUB_PREFIX)) if is_hub else Source(path=entry)


def _items(source: Source, base: Path, notices: Notices) -> Iterator[tuple[str, list[str]]]:
    try:
        yield from items_of(source, base, notices)
    except MindshardError as error:
        raise MindshardError(
            f"--decontaminate: {error} (Flags apply to the inputs only. To set a test set's "
            "encoding or the like, give it as a source under a recipe's `decontaminate`.)"
        ) from error
