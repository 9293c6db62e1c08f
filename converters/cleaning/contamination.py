"""Finds the items that share a long run of text with an item of a test set."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, chain, islice

import numpy as np

from converters.cleaning.texts import Hashes, texts_of
from converters.cleaning.units import Units
from converters.core.arrays import BoolVector, IntVector, starts_of
from converters.core.conversation import Conversation, Item
from converters.core.errors import DroppedRecord
from converters.core.notices import drop_reason

CONTAMINATED = drop_reason("contaminated", "they share a long run of text with a test item")

LONG_RUN = 24  # units: 12 words, or 24 Chinese characters
SHORT_TEXT = 16  # a shorter text of a test item counts wherever it stands whole, from this length
SHORTEST_ITEM = 8  # a shorter one yet must be a whole question or its first line, from this length
_LONGEST_SHORT_QUESTION = 200  # characters
_ITEMS_AT_ONCE = 500
_RUN = np.dtype([("hash", "<u8"), ("item", "<u4")])


@dataclass(frozen=True)
class ForbiddenRuns:
    """The hashes of all that counts in the test sets. As bytes, they can be part of a digest."""

    runs: bytes  # of _RUN, sorted
    openings: bytes  # the sorted hashes of each run's first SHORT_TEXT units
    places: list[str]  # by test item
    too_short: list[int]  # the items of which nothing counts
    text_lengths: bytes  # in units, up to LONG_RUN

    @classmethod
    def of(cls, test_items: Iterable[tuple[str, list[str]]]) -> "ForbiddenRuns":
        """From each item's place and texts."""
        runs, openings, places = [np.empty(0, _RUN)], [np.empty(0, np.uint64)], list[str]()
        items, text_lengths = iter(test_items), bytearray()
        while batch := list(islice(items, _ITEMS_AT_ONCE)):
            units = Units([text for _, texts in batch for text in texts])
            owners = np.arange(len(batch)).repeat([len(texts) for _, texts in batch])
            starts, lengths = _runs_that_count(units)
            runs.append(np.empty(len(starts), _RUN))
            runs[-1]["hash"] = units.hash_runs(starts, lengths)
            runs[-1]["item"] = owners[units.text_of[starts]] + len(places)
            openings.append(units.hash_runs(starts[lengths >= SHORT_TEXT], SHORT_TEXT))
            text_lengths += units.lengths.clip(max=LONG_RUN).astype(np.uint8).tobytes()
            places += [place for place, _ in batch]
        every_run = np.concatenate(runs)
        firsts = np.unique(every_run["hash"], return_index=True)[1]
        too_short = np.setdiff1d(np.arange(len(places)), every_run["item"]).tolist()
        hashes = every_run[firsts].tobytes(), np.unique(np.concatenate(openings)).tobytes()
        return cls(*hashes, places, too_short, bytes(text_lengths))

    def find_in(self, items: list[Item]) -> dict[int, DroppedRecord]:
        texts, is_question = list[list[str]](), list[bool]()
        for item in items:
            asked, said = _short_questions(item), texts_of(item, with_system=True)
            texts.append(asked + said)
            is_question += [True] * len(asked) + [False] * len(said)
        units, runs = Units(list(chain.from_iterable(texts))), np.frombuffer(self.runs, _RUN)
        starts, lengths = self._candidates(units, np.array(is_question, np.bool_))
        hashes = np.ascontiguousarray(runs["hash"])
        found = _places_in(hashes, units.hash_runs(starts, lengths))
        hits = np.flatnonzero(found >= 0)
        owners = np.searchsorted(
            [*accumulate(map(len, texts))], units.text_of[starts[hits]], "right"
        )
        faults = {}
        for owner, first in zip(*np.unique(owners, return_index=True), strict=True):
            hit = hits[first]
            quote, place = units.quote(starts[hit], lengths[hit]), runs["item"][found[hit]]
            detail = f"it shares {quote[:200]!r} with {self.places[place]}"
            faults[int(owner)] = DroppedRecord(CONTAMINATED, detail)
        return faults

    def _candidates(self, units: Units, is_question: BoolVector) -> tuple[IntVector, IntVector]:
        """The runs that begin like one that counts, longest first, and whole short questions."""
        starts = np.flatnonzero(units.remaining >= SHORT_TEXT)
        openings = np.frombuffer(self.openings, np.uint64)
        starts = starts[_places_in(openings, units.hash_runs(starts, SHORT_TEXT)) >= 0]
        sizes = np.arange(LONG_RUN, SHORT_TEXT - 1, -1)
        size_numbers, start_numbers = np.nonzero(units.remaining[starts] >= sizes[:, None])
        is_short = (units.lengths >= SHORTEST_ITEM) & (units.lengths < SHORT_TEXT)
        whole = starts_of(units.lengths)[is_question & is_short]
        return np.append(starts[start_numbers], whole), np.append(
            sizes[size_numbers], units.remaining[whole]
        )


def _short_questions(item: Item) -> list[str]:
    """Short answers, such as "I do not know", are alike in many sets, and so are not compared."""
    messages = item.messages if isinstance(item, Conversation) else []
    asked = [text for m in messages if m.role == "user" for text in m.task or [m.content]]
    first_lines = [text.strip().partition("\n")[0] for text in asked]
    return [text for text in asked + first_lines if len(text) <= _LONGEST_SHORT_QUESTION]


def _runs_that_count(units: Units) -> tuple[IntVector, IntVector]:
    counts_whole = (units.lengths >= SHORTEST_ITEM) & (units.lengths < LONG_RUN)
    starts = np.union1d(
        np.flatnonzero(units.remaining >= LONG_RUN), starts_of(units.lengths)[counts_whole]
    )
    return starts, units.remaining[starts].clip(max=LONG_RUN)


def _places_in(known: Hashes, wanted: Hashes) -> IntVector:
    """Where each stands in `known`, which is sorted, or else -1."""
    if not len(known):
        return np.full(len(wanted), -1)
    order, places = wanted.argsort(), np.empty(len(wanted), np.int64)
    places[order] = known.searchsorted(wanted[order]).clip(max=len(known) - 1)  # faster in order
    return np.where(known[places] == wanted, places, -1)
