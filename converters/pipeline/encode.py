"""The encode task: one chunk of input to one spool file."""

import gc
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from converters.core.conversation import Document, Sample
from converters.core.errors import DroppedRecord, MalformedRecord
from converters.core.target import IGNORE
from converters.encoding.encoder import Encoded
from converters.pipeline import spool
from converters.pipeline.job import Job, shared_job
from converters.sources.chunks import Chunk
from converters.sources.forms import RecordReader

MALFORMED = "malformed"


@dataclass
class EncodeTask:
    job: Path
    source: int
    chunk: Chunk
    path: Path

    def __call__(self) -> bool:
        """True if an earlier run had done it."""
        if spool.is_whole(self.path):
            return True
        with _collector_paused():
            report, encoded = encode_chunk(shared_job(self.job), self.source, self.chunk)
        examples = encoded.examples
        spool.write_chunk(self.path, report, np.column_stack([examples.ids, examples.labels]))
        return False


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A chunk's many small objects would set off collections that find nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def encode_chunk(job: Job, source: int, chunk: Chunk) -> tuple[spool.ChunkReport, Encoded]:
    reader = RecordReader(job.recipe.sources[source], job.recipe.compat)
    records = chunk.records()
    samples: list[Sample] = []
    origins: list[int] = []
    faults: list[tuple[int, Exception]] = []
    for number, record in enumerate(records):
        try:
            entries = reader.entries(record)
        except MalformedRecord as fault:
            faults.append((number, fault))
            continue
        for entry in entries:
            try:
                samples.append(reader.sample(entry))
                origins.append(number)
            except (MalformedRecord, DroppedRecord) as fault:
                faults.append((number, fault))

    encoded = job.encoder.encode(samples)
    faults += [(origins[number], fault) for number, fault in encoded.dropped.items()]
    lines = chunk.lines() if faults else None
    rejects = [
        spool.Reject(number, lines[number] if lines else None, _reason(fault), str(fault))
        for number, fault in sorted(faults, key=lambda entry: entry[0])
    ]

    examples, tokenizer = encoded.examples, job.encoder.tokenizer
    is_kept = examples.lengths > 0
    is_trained = examples.labels != IGNORE
    is_trained[examples.starts[is_kept]] = False  # nothing predicts a first token
    table = np.zeros(len(samples), spool.SAMPLE)
    table["length"], table["record"] = examples.lengths, origins
    table["trained"] = examples.count_in_each(is_trained)
    table["is_document"] = [isinstance(sample, Document) for sample in samples]
    lost = (encoded.full_lengths - examples.lengths)[is_kept]
    frequency = np.bincount(examples.ids, minlength=tokenizer.vocabulary.size)
    unknown = tokenizer.unk if tokenizer.unk != tokenizer.eos else None
    notes = (notes for notes, kept in zip(encoded.notes, is_kept.tolist(), strict=True) if kept)
    report = spool.ChunkReport(
        records=len(records),
        samples=table[is_kept].tobytes(),
        rejects=rejects,
        notes=dict(Counter(chain.from_iterable(notes))),
        cut=int(np.count_nonzero(lost)),
        tokens_cut=int(lost.sum()),
        unknown_tokens=0 if unknown is None else int(frequency[unknown]),
        seen_ids=np.packbits(frequency > 0).tobytes(),
    )
    return report, encoded


def _reason(fault: Exception) -> str:
    return fault.reason if isinstance(fault, DroppedRecord) else MALFORMED
