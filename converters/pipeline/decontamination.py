"""`--decontaminate`: the test sets are read once, before any worker starts."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from converters.cleaning.contamination import SHORT_TEXT, SHORTEST_ITEM, ForbiddenRuns
from converters.core.errors import MindshardError
from converters.core.notices import Notice, Notices, remark, warning
from converters.core.recipe import HUB_PREFIX, Source
from converters.sources.fields import brief
from converters.sources.held_out import HeldOutItem, items_of

_COMPARED = remark(
    "compared_with_tests",
    "Compared with the {count} test item{s} in {names} (fingerprint {fingerprint}).",
)
_TOO_SHORT = warning(
    "test_items_too_short",
    "{count} test items are not looked for, first {first}. They have no text of "
    f"{SHORTEST_ITEM // 2} words or {SHORTEST_ITEM} Chinese characters.",
    "Use a --filter for them.",
)
_SHORT_QUESTIONS = warning(
    "test_questions_too_short",
    "{count} test items have a question that is too short to look for, and no long text beside "
    "it, first {first}.",
    "Use a --filter for them.",
)
_NOT_LOOKED_FOR = remark("test_texts_unused", "Test texts not looked for, as {why}: {fields}.")
_FIELDS_LISTED = 20


def forbidden_runs(test_sets: list[str | Source], base: Path, notices: Notices) -> ForbiddenRuns:
    sources = [_as_source(entry) for entry in test_sets]
    items = [item for source in sources for item in _items(source, base, notices)]
    runs = ForbiddenRuns.of(
        (place, [entry.text for entry in texts if not entry.is_set_aside]) for place, texts in items
    )
    names = ", ".join(source.title for source in sources)
    if len(runs.too_short) == len(runs.places):
        raise MindshardError(f"--decontaminate {names}: no item has a text that is long enough.")
    fingerprint = hashlib.sha256(runs.runs).hexdigest()[:12]  # a repeat shows if the sets changed
    notices.add(_COMPARED.filled(len(runs.places), names=names, fingerprint=fingerprint))
    if runs.too_short:
        notices.add(_TOO_SHORT.filled(len(runs.too_short), first=runs.places[runs.too_short[0]]))
    notices.extend(_not_looked_for(items, runs))
    return runs


def _not_looked_for(items: list[HeldOutItem], runs: ForbiddenRuns) -> Iterator[Notice]:
    """Most test sets have labels and short answers, so those alone are no reason to warn."""
    lengths, unguarded = iter(runs.text_lengths), []
    short, set_aside = Counter[str](), Counter[str]()
    for place, texts in items:
        set_aside.update(entry.field for entry in texts if entry.is_set_aside)
        used = [(entry, next(lengths)) for entry in texts if not entry.is_set_aside]
        short.update(entry.field for entry, length in used if length < SHORTEST_ITEM)
        # Below SHORT_TEXT, a text is compared only with questions. An answer then finds nothing.
        longest = max((length for _, length in used), default=0)
        asked = [length for entry, length in used if entry.is_question]
        if asked and max(asked) < SHORTEST_ITEM <= longest < SHORT_TEXT:
            unguarded.append(place)
    if unguarded:
        yield _SHORT_QUESTIONS.filled(len(unguarded), first=unguarded[0])
    for why, fields in (("too short", short), ("system texts, tools or metadata", set_aside)):
        named = [f"{brief(name)} ({count:,})" for name, count in fields.most_common(_FIELDS_LISTED)]
        if others := sum(count for _, count in fields.most_common()[_FIELDS_LISTED:]):
            named.append(f"other fields ({others:,})")
        if named:
            yield _NOT_LOOKED_FOR.filled(why=why, fields=", ".join(named))


def _as_source(entry: str | Source) -> Source:
    if isinstance(entry, Source):
        return entry
    is_hub = entry.startswith(HUB_PREFIX)
    return Source(hub=entry.removeprefix(HUB_PREFIX)) if is_hub else Source(path=entry)


def _items(source: Source, base: Path, notices: Notices) -> Iterator[HeldOutItem]:
    try:
        yield from items_of(source, base, notices)
    except MindshardError as error:
        raise MindshardError(
            f"--decontaminate: {error} (Flags apply to the inputs only. To set a test set's "
            "encoding or the like, give it as a source under a recipe's `decontaminate`.)"
        ) from error
