"""One chunk of records to samples and a report. Nothing here writes a file."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from converters.cleaning.signatures import signatures_of
from converters.core.arrays import IGNORE, Table
from converters.core.conversation import Document, Item
from converters.core.errors import DroppedRecord, MalformedRecord
from converters.core.notices import Notice, warning
from converters.core.rejects import MALFORMED
from converters.encoding.encoder import Fitted
from converters.encoding.sequences import Sequences
from converters.layouts.token_limits import TokenLimits
from converters.pipeline.encode.groups import (
    ItemIdentity,
    content_of,
    example_identity,
    identity_of,
)
from converters.pipeline.encode.job import EncodeJob
from converters.pipeline.encode.report import ChunkReject, ChunkReport, sample_entry
from converters.sources.containers.chunks import Chunk
from converters.sources.filters import Filter
from converters.sources.forms.reader import FieldUsage, RecordReader
from converters.sources.images import ImageLoader
from converters.sources.rewriting import Rewriter
from converters.sources.suspicious_text import note_suspicious_text
from converters.vision.cells import pack_images

_SYSTEM_UNUSED = warning(
    "system_unused",
    "{count} documents have no turns, and so get no --system text.",
    "In a recipe, give `system` only to the sources of dialogues.",
)


@dataclass
class EncodedChunk:
    report: ChunkReport
    sequences: Sequences  # those of dropped samples are empty
    images: bytes  # the kept samples' cells, end to end


@dataclass
class _Items:
    records: int
    items: list[Item] = field(default_factory=list)
    origins: list[int] = field(default_factory=list)  # each item's record
    usages: list[FieldUsage] = field(default_factory=list)
    identities: list[ItemIdentity] = field(default_factory=list)
    faults: list[tuple[int, Exception]] = field(default_factory=list)

    def drop(self, faults: Mapping[int, Exception]) -> None:
        for number in sorted(faults, reverse=True):
            self.faults.append((self.origins[number], faults[number]))
            for entries in (self.items, self.origins, self.usages, self.identities):
                del entries[number : number + 1]


class TokenizedChunk:
    """A chunk that is read and tokenised, and can be fitted to any limits."""

    def __init__(self, job: EncodeJob, source: int, image_folder: Path, chunk: Chunk) -> None:
        self._job, self._chunk, self._source = job, chunk, job.sources[source]
        self._encoder, self._images = job.encoders[source], ImageLoader(image_folder)
        self._reader = RecordReader(
            self._source,
            job.turn_reader,
            self._images,
            job.may_have_images,
            job.settings.objective.reads_pairs,
        )
        self._read = self._read_items()
        if job.forbidden:
            self._read.drop(job.forbidden.find_in(self._read.items))
        self._signatures = signatures_of(self._read.items) if job.needs_signatures else None
        self._tokenized = self._encoder.tokenize(self._read.items)
        for item, notes in zip(self._read.items, self._tokenized.notes, strict=True):
            note_suspicious_text(item, notes)
            if self._source.system and isinstance(item, Document):
                notes.append(_SYSTEM_UNUSED)

    def _read_items(self) -> _Items:
        source, reader, records = self._source, self._reader, self._chunk.records()
        filters = [Filter(rule, self._encoder.count_tokens) for rule in source.filters]
        rewriter, read = Rewriter(source), _Items(len(records))
        for number, record in enumerate(records):
            try:
                entries = reader.entries(record)
            except MalformedRecord as fault:
                read.faults.append((number, fault))
                continue
            for entry in entries:
                try:
                    for rule in filters:
                        rule.check({"messages": record} if isinstance(record, list) else record)
                    item, usage = reader.item(entry)
                except (MalformedRecord, DroppedRecord) as fault:
                    read.faults.append((number, fault))
                    continue
                if source.replace:
                    rewriter.replace(item)
                if source.system:
                    rewriter.add_system(item)
                if self._job.needs_groups:
                    read.identities.append(identity_of(item, source.template_args))
                if source.affixes:
                    rewriter.add_affixes(item)
                read.items.append(item)
                read.origins.append(number)
                read.usages.append(usage)
        return read

    def fit(self, limits: TokenLimits) -> EncodedChunk:
        fitted, item_of = self._encoder.fit(self._tokenized, limits), self._tokenized.item_of
        kept = [number for number in range(len(item_of)) if number not in fitted.dropped]
        kept_items = {item_of[number] for number in kept}
        cells = {number: pack_images(shown) for number, shown in sorted(fitted.images.items())}
        table = self._sample_table(fitted, cells)[kept]
        table["starts_item"] = np.diff([item_of[number] for number in kept], prepend=-1) != 0
        ids, notes, signatures = self._encoder.ids, self._tokenized.notes, self._signatures
        frequency = np.bincount(fitted.sequences.ids, minlength=ids.size)
        report = ChunkReport(
            records=self._read.records,
            sequences=self._encoder.objective.sequences,
            samples=table.tobytes(),
            rejects=self._rejects(fitted, kept_items),
            notes=[*Counter(note for item in kept_items for note in notes[item]).items()],
            usages=list(Counter(self._read.usages[item] for item in sorted(kept_items)).items()),
            identities=self._identities(kept) if self._job.needs_groups else b"",
            signatures=b"" if signatures is None else signatures[sorted(kept_items)].tobytes(),
            contents=self._contents(fitted, kept, cells),
            slots_found=sorted(self._reader.slots_found),
            image_files=self._images.files,
            unknown_tokens=0 if ids.unk is None or ids.unk == ids.eos else int(frequency[ids.unk]),
            seen_ids=np.packbits(frequency > 0).tobytes(),
        )
        return EncodedChunk(report, fitted.sequences, b"".join(cells.values()))

    def _sample_table(self, fitted: Fitted, image_cells: dict[int, bytes]) -> Table:
        sequences, shape = fitted.sequences, fitted.uncut_lengths.shape
        table = np.zeros(shape[0], sample_entry(shape[1]))
        table["lengths"] = sequences.lengths.reshape(shape)
        trained = sequences.count_predicted(sequences.labels != IGNORE)
        table["trained"] = trained.reshape(shape).sum(axis=1)
        table["lost"] = (fitted.uncut_lengths - table["lengths"]).sum(axis=1)
        table["prompt"] = sequences.prompt_lengths().reshape(shape)[:, 0]
        table["record"] = np.array(self._read.origins, np.int32)[self._tokenized.item_of]
        table["is_splittable"] = self._tokenized.is_splittable
        table["image_bytes"][list(image_cells)] = [len(cell) for cell in image_cells.values()]
        return table

    def _identities(self, examples: list[int]) -> bytes:
        item_of, identities = self._tokenized.item_of, self._read.identities
        return b"".join(
            example_identity(identities[item_of[n]], n - bisect_left(item_of, item_of[n]))
            for n in examples
        )

    def _contents(self, fitted: Fitted, examples: list[int], cells: dict[int, bytes]) -> bytes:
        if not (self._job.needs_groups and self._encoder.objective.splits_items):
            return b""
        return b"".join(content_of(fitted.sequences, n, cells.get(n, b"")) for n in examples)

    def _rejects(self, fitted: Fitted, kept_items: set[int]) -> list[ChunkReject]:
        """One for an item that has no sample left; otherwise one for each dropped sample."""
        faults = [(record, fault, True) for record, fault in self._read.faults]
        listed = set[int]()
        for example, fault in sorted(fitted.dropped.items()):
            item = self._tokenized.item_of[example]
            if item in kept_items or item not in listed:
                faults.append((self._read.origins[item], fault, item not in kept_items))
                listed.add(item)
        lines = self._chunk.lines() if faults else None
        return [
            ChunkReject(record, lines[record] if lines else None, _reason(fault), str(fault), whole)
            for record, fault, whole in sorted(faults, key=lambda entry: entry[0])
        ]


def _reason(fault: Exception) -> Notice:
    return fault.reason if isinstance(fault, DroppedRecord) else MALFORMED
