"""Templates yield spans of text and of control ids. Here they become ids and labels."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain, compress
from typing import NamedTuple

import msgspec
import numpy as np

from converters.core.arrays import IGNORE, BoolVector, IntVector, TokenIds, places_within, starts_of
from converters.core.errors import MindshardError
from converters.encoding.sequences import Sequences
from converters.encoding.vocabularies.base import Vocabulary


class Span(msgspec.Struct, gc=False):
    """Text that is encoded as one string or, with `text` None, one control id."""

    text: str | None
    trained: bool = False
    header: int = 0  # characters at the start of trained text that are not trained
    continues: bool = False  # part of a rendering, after a control token
    token: int = 0
    label: int | None = None  # stands in for the label that `trained` would give
    image: bytes | None = None  # on the first of the tokens that stand for it


def control(token: int, trained: bool = False, label: int | None = None) -> Span:
    return Span(None, trained, token=token, label=label)


class FramedSpans(msgspec.Struct, gc=False):
    """Spans that differ from those of many other renderings only in some texts."""

    frame: list[Span]  # shared. A gap has only the start of its text, with any header
    gaps: bytes  # a flag for each span
    texts: list[str]  # one for each gap

    def __iter__(self) -> Iterator[Span]:
        texts = iter(self.texts)
        for span, is_gap in zip(self.frame, self.gaps, strict=True):
            yield Span(next(texts), span.trained, span.header, span.continues) if is_gap else span


Spans = list[Span] | FramedSpans


class _Batch(NamedTuple):
    """The spans of many renderings, end to end. Those of a shared frame are listed once."""

    spans: list[Span]
    chosen: IntVector  # for each place, its number in `spans`
    is_gap: BoolVector  # by place
    texts: list[str]  # of the gaps
    sizes: IntVector  # of the renderings

    @classmethod
    def of(cls, rendered: Sequence[Spans]) -> "_Batch":
        frames = [spans if isinstance(spans, list) else spans.frame for spans in rendered]
        distinct = {id(frame): frame for frame in frames}
        firsts = dict(
            zip(distinct, accumulate(map(len, distinct.values()), initial=0), strict=False)
        )
        sizes = np.fromiter(map(len, frames), np.int64)
        chosen = np.fromiter(map(firsts.__getitem__, map(id, frames)), np.int64).repeat(sizes)
        gaps = [bytes(len(spans)) if isinstance(spans, list) else spans.gaps for spans in rendered]
        texts = [spans.texts for spans in rendered if not isinstance(spans, list)]
        return cls(
            list(chain.from_iterable(distinct.values())),
            chosen + places_within(sizes),
            np.frombuffer(b"".join(gaps), np.bool_),
            list(chain.from_iterable(texts)),
            sizes,
        )


class _Encoded(NamedTuple):
    """Entry n has `lengths[n]` of the ids, from `starts[n]` on."""

    ids: TokenIds
    starts: IntVector
    lengths: IntVector


class SpanEncoder:
    def __init__(
        self, vocabulary: Vocabulary, controls: Iterable[int], has_repeats: bool = False
    ) -> None:
        """If it `has_repeats`, each distinct text of a batch is encoded once."""
        self._encode_all = self._encode_distinct if has_repeats else self._encode_texts
        self._always_changes = lru_cache(256)(self._changes_before_a_word)
        self._controls = np.array(sorted(controls), np.int32)
        self._vocabulary = vocabulary.not_matching(set(self._controls.tolist()))
        self._is_control = np.zeros(vocabulary.size, np.bool_)
        self._is_control[self._controls] = True

    def encode(
        self, rendered: Sequence[Spans], train_everything: bool = False
    ) -> tuple[Sequences, list[int]]:
        """With the sequences in which a header lacks the ids that it has at the end of a prompt."""
        batch = _Batch.of(rendered)
        spans, chosen = batch.spans, batch.chosen
        pool, origins, lengths = self._encode_spans(batch)
        bounds = np.concatenate([[0], lengths.cumsum()])
        ids = pool.take((origins - bounds[:-1]).repeat(lengths) + np.arange(bounds[-1]))

        trained = _flags([span.trained for span in spans])[chosen] | train_everything
        labels = np.where(trained.repeat(lengths), ids, np.int32(IGNORE))
        relabelled = np.flatnonzero(_flags([span.label is not None for span in spans])[chosen])
        labels[bounds[relabelled]] = [spans[number].label for number in chosen[relabelled].tolist()]
        headers, merged = self._find_headers(batch, bounds[:-1], lengths, ids)
        if not train_everything:
            labels[headers] = IGNORE

        edges = bounds[np.concatenate([[0], batch.sizes.cumsum()])]
        flawed: list[int] = (edges.searchsorted(merged, "right") - 1).tolist()
        return Sequences(ids, labels, np.diff(edges)), flawed

    def _encode_spans(self, batch: _Batch) -> _Encoded:
        spans, chosen, is_gap = batch.spans, batch.chosen, batch.is_gap
        texts = [span.text for span in spans if span.text is not None]
        is_text = _flags([span.text is not None for span in spans])
        continues = _flags([span.continues for span in spans])
        flags = np.concatenate([continues[is_text], continues[chosen[is_gap]]])
        ids, starts, sizes = self._encode_all(texts + batch.texts, flags)
        tokens = np.array([span.token for span in spans if span.text is None], np.int32)

        origins, lengths = len(ids) + (~is_text).cumsum() - 1, np.ones(len(spans), np.int64)
        origins[is_text], lengths[is_text] = starts[: len(texts)], sizes[: len(texts)]
        origins, lengths = origins[chosen], lengths[chosen]
        origins[is_gap], lengths[is_gap] = starts[len(texts) :], sizes[len(texts) :]
        return _Encoded(np.concatenate([ids, tokens]), origins, lengths)

    def _encode_distinct(self, texts: list[str], continues: BoolVector) -> _Encoded:
        chosen, distinct = _numbered(zip(texts, continues.tolist(), strict=True))
        ids, starts, lengths = self._encode_pairs(distinct)
        return _Encoded(ids, starts[chosen], lengths[chosen])

    def _encode_pairs(self, pairs: list[tuple[str, bool]]) -> _Encoded:
        return self._encode_texts([text for text, _ in pairs], _flags([flag for _, flag in pairs]))

    def _encode_texts(self, texts: list[str], continues: BoolVector) -> _Encoded:
        vocabulary, ids = self._vocabulary, np.empty(0, np.int32)
        starts, lengths = np.empty((2, len(texts)), np.int64)
        for encode, own in (
            (vocabulary.encode, ~continues),
            (vocabulary.encode_after_control, continues),
        ):
            if own.any():
                more, sizes = self._spell_out_controls(*encode([*compress(texts, own.tobytes())]))
                starts[own], lengths[own] = len(ids) + starts_of(sizes), sizes
                ids = np.concatenate([ids, more]) if len(ids) else more
        return _Encoded(ids, starts, lengths)

    def _spell_out_controls(self, ids: TokenIds, lengths: IntVector) -> tuple[TokenIds, IntVector]:
        """Some vocabularies match control strings in any text. Spell those in ordinary tokens."""
        places = np.flatnonzero(self._is_control.take(ids))
        if not len(places):
            return ids, lengths
        spellings = {token: self._spelling(token) for token in set(ids[places].tolist())}
        pieces, start = [], 0
        for place in places.tolist():
            pieces += [ids[start:place], spellings[ids[place]]]
            start = place + 1
        growth = [len(spellings[token]) - 1 for token in ids[places].tolist()]
        np.add.at(lengths, lengths.cumsum().searchsorted(places, "right"), growth)
        return np.concatenate([*pieces, ids[start:]]), lengths

    def _spelling(self, token: int) -> TokenIds:
        """Two halves, each after a newline that soaks up any space the vocabulary puts first."""
        text = self._vocabulary.piece(token).decode(errors="replace")
        ids, (lead, head, _) = self._vocabulary.encode(["\n", f"\n{text[:1]}", f"\n{text[1:]}"])
        spelling = np.concatenate([ids[2 * lead : lead + head], ids[2 * lead + head :]])
        if self._is_control[spelling].any():
            raise MindshardError(f"A message holds {text!r}, which this vocabulary cannot spell.")
        return spelling

    def _find_headers(
        self, batch: _Batch, starts: IntVector, lengths: IntVector, ids: TokenIds
    ) -> tuple[IntVector, list[int]]:
        """The tokens that lie wholly in a header, and where each header with other ids starts."""
        has_header = _flags([span.header > 0 for span in batch.spans])
        headed = np.flatnonzero(has_header[batch.chosen])
        if not len(headed):
            return headed, []
        starts, lengths = starts[headed], lengths[headed]
        numbers, keys = _numbered(
            ((span.text or "")[: span.header], span.continues)
            for span in compress(batch.spans, has_header.tobytes())
        )
        header_of = numbers[(has_header.cumsum() - 1)[batch.chosen[headed]]]
        alone, origins, sizes = self._encode_pairs(keys)
        origins = origins[header_of]

        # Nearly always, a text begins with the ids that its header has alone.
        counts = np.minimum(sizes[header_of], lengths)
        within = places_within(counts)
        differs = ids[starts.repeat(counts) + within] != alone[origins.repeat(counts) + within]
        is_other = counts < sizes[header_of]
        is_other[np.arange(len(counts)).repeat(counts)[differs]] = True
        for n in np.flatnonzero(is_other).tolist():
            header = alone[origins[n] :][: sizes[header_of[n]]].tolist()
            counts[n] = self._count_within(header, ids[starts[n] :][: lengths[n]])
        is_other[is_other] = [
            not self._always_changes(*keys[n]) for n in header_of[is_other].tolist()
        ]
        return starts.repeat(counts) + places_within(counts), starts[is_other].tolist()

    def _changes_before_a_word(self, header: str, continues: bool) -> bool:
        """Then that is the format, as with a last space, and no fault of a record."""
        if header.endswith(" "):
            return True
        ids, _, (size, _) = self._encode_pairs([(header, continues), (f"{header}a", continues)])
        return not np.array_equal(ids[:size], ids[size : 2 * size])

    def _count_within(self, header: list[int], tokens: TokenIds) -> int:
        piece = self._vocabulary.piece
        rest = b"".join(map(piece, header))
        for count, token in enumerate(tokens):
            if not rest.startswith(text := piece(int(token))):
                return count
            rest = rest[len(text) :]
        return len(tokens)


def _numbered(pairs: Iterable[tuple[str, bool]]) -> tuple[IntVector, list[tuple[str, bool]]]:
    """The number of each among the distinct ones, and those."""
    numbers: dict[tuple[str, bool], int] = {}
    chosen = [numbers.setdefault(pair, len(numbers)) for pair in pairs]
    return np.array(chosen, np.int64), list(numbers)


def _flags(values: list[bool]) -> BoolVector:
    """Several times as fast as `np.array`."""
    return np.frombuffer(bytearray(values), np.bool_)
