"""Advice on a chunk's first fault of each kind. It is tried here, where the records still are."""

from collections.abc import Collection, Iterable, Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

from converters.core.conversation import Item
from converters.core.rejects import MALFORMED
from converters.encoding.encoder import Encoder
from converters.encoding.pairs import UNPAIRED
from converters.pipeline.encode.job import EncodeJob
from converters.pipeline.encode.report import ChunkReject
from converters.sources.advice.adviser import Adviser
from converters.sources.forms.usage import FieldUsage
from converters.sources.images import ImageLoader

_MOST_FIELDS = 20


class ChunkAdvice:
    def __init__(
        self, job: EncodeJob, source: int, image_folder: Path, records: Sequence[Any]
    ) -> None:
        self._records = records
        self._adviser = Adviser(
            job.sources[source],
            job.settings.objective.reads_pairs,
            partial(job.reader, images=ImageLoader(image_folder)),
            partial(_warnings_on, job.encoders[source]),  # a method would make a cycle
        )

    def add_to(self, rejects: list[ChunkReject], kept_records: Collection[int]) -> None:
        neighbour = self._records[min(kept_records)] if kept_records else None
        for reason in (MALFORMED, UNPAIRED):
            if first := next((reject for reject in rejects if reject.reason == reason), None):
                first.advice = self._adviser.on_record(self._records[first.record], neighbour)

    def on_fields(self, usages: Iterable[tuple[int, FieldUsage]]) -> dict[str, str]:
        """`usages` has each with the number of its record."""
        advice: dict[str, str] = {}
        for record, usage in usages:
            for name in usage.unused:
                if name not in advice and len(advice) < _MOST_FIELDS:
                    advice[name] = self._adviser.on_unused(self._records[record], name)
        return advice


def _warnings_on(encoder: Encoder, items: list[Item]) -> set[str]:
    codes: set[str] = set()
    for batch in encoder.tokenize(deepcopy(items)):
        codes.update(note.code for notes in batch.notes for note in notes if note.remedy)
        codes.update(flaw.notice.code for flaws in batch.flaws.values() for flaw in flaws)
        codes.update(map(str, batch.dropped.values()))
    return codes
