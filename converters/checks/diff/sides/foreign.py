"""Another writer's rows as samples, with a count of every guess that this takes."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import islice

import numpy as np

from converters.checks.diff.sample import Sample, pair_sample, sample_of, seq2seq_sample
from converters.checks.diff.sides import columns
from converters.checks.diff.sides.base import Side
from converters.checks.diff.sides.columns import Padding, Record
from converters.core.arrays import IGNORE, IntVector
from converters.core.errors import MalformedRecord, MindshardError
from converters.core.manifest import Manifest
from converters.core.wording import counted
from converters.export.documents import document_end, has_only_text
from converters.layouts.foreign import label_shift
from converters.layouts.stored import trained_end
from converters.layouts.targets import trainers_of
from converters.layouts.tokenised import IDS, Guess, integers, unpack

_ROWS_TO_TELL_BY = 128
_IN_PLACE, _SHIFTED = "Labels were taken as not shifted", "Labels were taken as shifted by one"
_WHOLE = "No column marks boundaries, so a row was taken as one sample"


class ForeignSide(Side):
    def __init__(
        self,
        name: str,
        format: str,
        records: Mapping[str, Callable[[], Iterator[Record]]],
        other: Manifest | None,
    ) -> None:
        """`records` reads each split. The `other` side may tell what these rows leave open."""
        self._name, self.format, self._records = name, format, records
        self.splits, self.names_splits = list(records), "" not in records
        self._tallies: dict[str, Counter[str]] = {}
        self._tally: Counter[str] = Counter()
        self._unread: dict[str, None] = {}
        first = list(islice(self._first_sequences(), _ROWS_TO_TELL_BY))
        self._padding = Padding(first, other.special_ids if other else None)
        self._is_seq2seq = _feed_an_encoder(first, other)
        self._document_end = _end_within_rows(first, other)

    def _first_sequences(self) -> Iterator[Record]:
        for split, read in self._records.items():
            for row, record in enumerate(read()):
                try:
                    sequence = columns.sequences_of(record)[0]
                    for name in sequence.keys() & {IDS, "labels"}:
                        sequence[name] = integers(name, sequence[name])
                except MalformedRecord as error:
                    raise self._refusal(split, row, error) from error
                self._unread |= {name: None for name in record if name not in columns.KNOWN}
                if IDS in record and columns.has_dense_mask(record):
                    self._unread["attention_mask"] = None
                yield sequence

    def _refusal(self, split: str, row: int, error: MalformedRecord) -> MindshardError:
        return MindshardError(f"{self._name}: {f'{split} row {row}'.strip()}: {error}.")

    def samples(self, split: str) -> Iterator[Sample]:
        self._tally = Counter()
        samples = self._samples(split)
        yield from samples if self._document_end is None else _parted(samples, self._document_end)
        self._tallies[split] = self._tally

    def _samples(self, split: str) -> Iterator[Sample]:
        for row, record in enumerate(self._records[split]()):
            said: set[str] = set()
            try:
                sequences = columns.sequences_of(record)
                read = self._seq2seq if self._is_seq2seq else self._unpacked
                found = [read(sequence, row, said) for sequence in sequences]
                if len(found) > 1 and len(found[0]) + len(found[1]) > 2:
                    raise MalformedRecord("has several samples in one side of a pair")
            except MalformedRecord as error:
                raise self._refusal(split, row, error) from error
            if len(found) > 1:
                said = said - {_WHOLE} | {"A row was taken as one preference pair"}
            self._tally.update(sorted(said))
            yield from found[0] if len(found) == 1 else [pair_sample(found[0][0], found[1][0])]

    def _unpacked(self, stored: Record, row: int, said: set[str]) -> list[Sample]:
        sequence = self._padding.without(stored)
        unpacked = unpack(sequence, self._padding.id)
        samples = [sample_of(ids, labels, row) for ids, labels in unpacked.samples]
        for sample in samples:
            sample.is_open = sample.ends_in_label = unpacked.was_shifted
        last = samples[-1]
        last.trains_padding = Guess.PADDING_UNTRAINED in unpacked.guesses
        is_unsure = Guess.LABELS_IN_PLACE in unpacked.guesses
        if "labels" in sequence and not is_unsure and _trains_something(samples):
            said.add(_SHIFTED if unpacked.was_shifted else _IN_PLACE)
        if not columns.says_what_is_trained(sequence):
            said.add("There are no labels and no loss mask, so every token was taken as trained")
        if unpacked.packed_by:
            said.add(f"Samples were parted by {' and '.join(unpacked.packed_by)}")
        elif self._document_end is None:
            said.add(_WHOLE)
        if sum(len(sample.ids) for sample in samples) < np.size(stored[IDS]):
            if "attention_mask" in sequence and not np.all(sequence["attention_mask"]):
                said.add("Where attention_mask is 0, tokens were taken as padding")
            else:
                pad = np.ravel(stored[IDS])[-1] if self._padding.id is None else self._padding.id
                said.add(f"A run of the id {pad} at an end was taken as padding")
                last.is_open |= self._padding.is_eos
        guesses = set(unpacked.guesses) - {Guess.PADDING_UNTRAINED}
        said.update(f"A row left a doubt: {guess.value}" for guess in guesses)
        return samples

    def _seq2seq(self, sequence: Record, row: int, said: set[str]) -> list[Sample]:
        ids, labels = (integers(name, sequence.get(name)) for name in (IDS, "labels"))
        said.add("The labels are not the input_ids, so they were taken as a decoder's")
        if "attention_mask" in sequence:
            mask = integers("attention_mask", sequence["attention_mask"])
            if len(mask) != len(ids):
                raise MalformedRecord(f"'attention_mask' is not as long as '{IDS}'")
            ids = ids[mask != 0]
        elif self._padding.id is not None:
            ids = self._padding.without({IDS: ids})[IDS]
            said.add(f"A run of the id {self._padding.id} at an end was taken as padding")
        return [seq2seq_sample(ids, labels[: trained_end(labels)], row)]

    def guesses(self) -> list[str]:
        rows = sum(self._tallies.values(), Counter[str]())
        guesses = [f"{guess}, in {counted(count, 'row')}." for guess, count in rows.items()]
        if self._document_end is not None:
            guesses.append(
                "The rows were taken as one running text, in which each document ends with the id "
                f"{self._document_end}."
            )
        if self._unread:
            guesses.append(f"These columns were not compared: {', '.join(self._unread)}.")
        return guesses

    def faults(self) -> list[str]:
        said = {guess for tally in self._tallies.values() for guess in tally}
        fault = "shifts the labels of only some rows, so no trainer reads all of them right"
        return [fault] if said >= {_IN_PLACE, _SHIFTED} else []


def _trains_something(samples: list[Sample]) -> bool:
    return any(sample.labels.max() != IGNORE for sample in samples)


def _feed_an_encoder(sequences: list[Record], other: Manifest | None) -> bool:
    rows = [(one[IDS], one["labels"]) for one in sequences if "labels" in one]
    if sum(len(ids) != len(labels) for ids, labels in rows) > len(rows) / 2:
        return True
    is_expected = other is not None and "encoder-decoder" in trainers_of(other.conventions.layout)
    return is_expected and bool(rows) and label_shift(rows) is None


def _end_within_rows(sequences: list[Record], other: Manifest | None) -> int | None:
    """The token that ends the other side's documents, if these rows have it at no marked place."""
    if other is None or not has_only_text(other) or (end := document_end(other)) is None:
        return None
    try:
        rows = [unpack(sequence) for sequence in sequences]
    except MalformedRecord:  # reading the rows will say where
        return None
    if any(row.packed_by for row in rows):
        return None
    inner = (row.samples[0].ids for row in rows)
    return end if any(((ids[1:-1] == end) & (ids[2:] != end)).any() for ids in inner) else None


def _parted(rows: Iterator[Sample], end: int) -> Iterator[Sample]:
    """Documents go on from row to row. One token may both begin and end them."""
    ids: list[IntVector] = []
    labels: list[IntVector] = []
    first_row = 0
    for row in rows:
        row.labels[0], start = row.ids[0], 0  # only the layout left it untrained
        for stop in (np.flatnonzero(row.ids == end) + 1).tolist():
            if ids or stop > start + 1:
                whole = np.concatenate([*ids, row.ids[start:stop]])
                own = np.concatenate([*labels, row.labels[start:stop]])
                document = sample_of(whole, own, first_row if ids else row.row)
                document.trains_padding = row.trains_padding
                yield document
                ids, labels, start = [], [], stop
        if start < len(row.ids):
            first_row = first_row if ids else row.row
            ids.append(row.ids[start:])
            labels.append(row.labels[start:])
    if ids:
        yield sample_of(np.concatenate(ids), np.concatenate(labels), first_row)
