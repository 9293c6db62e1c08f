"""The records that a training job takes in one step."""

from collections.abc import Iterator
from itertools import takewhile

import msgspec
import numpy as np

from converters.preview.decoding import DecodedPart
from converters.preview.detokenizer import Detokenizer
from converters.preview.inspect import decode_rows, shortened
from converters.preview.row_parts import FIRST_ROLES
from converters.readers.shards import Shards
from converters.readers.steps import StepRows

_CHARACTERS = 80
_HEADERS = {"user", "human", "assistant", "model", "system", "developer"}


class StepRecord(msgspec.Struct, frozen=True):
    """A set with no manifest knows no `file` and `record`."""

    micro_batch: int
    rank: int
    row: int
    file: str | None
    record: int | None
    trained_tokens: int
    question: str  # its start


class StepContent(msgspec.Struct, frozen=True):
    step: int
    epoch: int
    records: list[StepRecord]
    warnings: list[str]


def step_content(
    shards: Shards, steps: StepRows, step: int, detokenizer: Detokenizer
) -> StepContent:
    records = [*_records(shards, steps, step, detokenizer)]
    limits = [*steps.batching.limits, *filter(None, [detokenizer.warning])]
    return StepContent(step, steps.epoch_of(step), records, [*map(str, limits)])


def _records(
    shards: Shards, steps: StepRows, step: int, detokenizer: Detokenizer
) -> Iterator[StepRecord]:
    for micro_batch, by_rank in enumerate(steps.of(step)):
        for (rank, _), number in np.ndenumerate(by_rank):
            (row,) = decode_rows(shards, detokenizer, [int(number)])
            for part in row.parts:
                if part.role in FIRST_ROLES:
                    origin = row.number, part.file, part.record
                    yield StepRecord(
                        micro_batch, rank, *origin, part.trained_tokens, _question(part)
                    )


def _question(part: DecodedPart) -> str:
    """The last turn before the first answer, so not a system text. Of a document, its start."""
    prompt = takewhile(lambda run: not run.trained, part.runs)
    turns = [_without_header(run.text) for run in prompt if run.kind != "control"]
    # A document's first token is not trained either, since nothing predicts it.
    is_document = part.trained_tokens >= part.tokens - 1
    question = next(filter(None, reversed(turns)), "") if not is_document else ""
    text = question or "".join(run.text for run in part.runs if run.kind != "control")
    return shortened(" ".join(text.split()), _CHARACTERS)


def _without_header(text: str) -> str:
    """Many templates spell a turn's role in ordinary tokens, and an empty thought too."""
    first, _, rest = text.strip().partition("\n")
    text = rest if first.strip().lower() in _HEADERS else text
    return text.replace("<think>", "").replace("</think>", "").strip()
