"""A text set's documents, joined again from the rows that they were cut into.

A document is over where its end token stands. That is a control token, so no text holds it.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

import numpy as np

from converters.core.arrays import IntVector
from converters.core.errors import MindshardError
from converters.core.manifest import Manifest
from converters.export.segments import Origin, Segment, StoredSplit, origin_key

_IN_ORDER = "Convert with --pack-split, or with another --target."
_FOR_DIALOGUES = "For dialogues and pairs, use --to mindspeed."


def document_end(manifest: Manifest) -> int | None:
    chosen = manifest.recipe.document_end_id
    return manifest.special_ids.eos if chosen is None else chosen


def document_pieces(split: StoredSplit) -> Iterator[tuple[IntVector, bool]]:
    """Consecutive runs of tokens, and whether each ends its document. One may be a whole book."""
    if "documents" not in split.layout.holds:
        raise MindshardError(f"This set holds preference pairs, not documents. {_FOR_DIALOGUES}")
    end, recipe = document_end(split.manifest), split.manifest.recipe
    if end is None or end not in split.manifest.special_ids.controls:
        raise MindshardError(
            "This set has no special token that ends its documents, so their ends cannot be told "
            "from their text. Convert plain text, with such a token as --document-end-id."
        )
    overlap, is_shuffled = split.layout.overlap, split.shards.is_packed and not recipe.pack_split
    segments = _unshuffled(split, end) if is_shuffled else chain.from_iterable(split.segments())
    unfinished: Segment | None = None
    count = 0
    for segment in segments:
        ids = segment.ids
        if not segment.is_all_trained:
            raise _not_all_trained(split, segment)
        if unfinished:
            overlaps = not overlap or ids[0] == unfinished.ids[-1]
            if segment.origin != unfinished.origin or not overlaps:
                raise _no_end(split, unfinished, end)
            ids = ids[overlap:]
        # A document's first token does not end it: some models have one token for BOS and EOS.
        is_end = (ids if unfinished else ids[1:]) == end
        if is_end[:-1].any():
            raise MindshardError(
                f"{split.place(segment)}: has the end token {end} in its middle, so it is not one "
                f"document. {_FOR_DIALOGUES}"
            )
        is_over = bool(is_end.any())
        unfinished, count = None if is_over else segment, count + is_over
        yield ids, is_over
    if unfinished:
        if not _leaves_out_last_token(split):
            raise _no_end(split, unfinished, end)
        count += 1
        yield np.array([end]), True
    if count != (expected := split.manifest.splits[split.name].samples):
        raise MindshardError(
            f"The {split.name} rows give {count:,} documents, but {expected:,} were written. "
            f"{_FOR_DIALOGUES}"
        )
    if split.manifest.counts.cut:  # documents never are
        raise MindshardError(f"This set has samples that were cut short. {_FOR_DIALOGUES}")


def _leaves_out_last_token(split: StoredSplit) -> bool:
    """A row of one token would have no target, so a split's very last token may be in no row."""
    (last_row,) = split.segments(np.array([len(split.shards) - 1]))
    is_full = sum(len(segment.ids) for segment in last_row) == split.manifest.recipe.seq_length + 1
    return is_full and not split.layout.overlap and has_only_text(split.manifest)


def has_only_text(manifest: Manifest) -> bool:
    """Whatever --field names is counted as one form, so the recipe must say which that was."""
    forms = manifest.counts.forms.keys()
    names_only_text = all(source.fields.keys() <= {"text"} for source in manifest.recipe.sources)
    return bool(forms) and forms <= ({"text", "named"} if names_only_text else {"text"})


def _unshuffled(split: StoredSplit, end: int) -> Iterator[Segment]:
    """Best-fit packing scatters a long document. Here its earlier pieces go before its last."""
    earlier = _earlier_pieces(split, end)
    is_left = np.ones(len(split.shards), np.bool_)
    is_left[list(chain.from_iterable(earlier.values()))] = False
    origins = np.sort(split.origin_keys())
    for segment in chain.from_iterable(split.segments(np.flatnonzero(is_left))):
        if rows := earlier.pop(segment.origin, None):
            origin = origin_key(*segment.origin)
            if origins.searchsorted(origin + 1) - origins.searchsorted(origin) != len(rows) + 1:
                raise MindshardError(
                    f"{split.place(segment)}: is longer than a row, and is repeated. "
                    f"Packed rows do not say which pieces belong together. {_IN_ORDER}"
                )
            yield from chain.from_iterable(split.segments(np.array(rows)))
        yield segment
    for rows in earlier.values():
        raise _no_end(split, next(split.segments(np.array(rows[:1])))[0], end)


def _earlier_pieces(split: StoredSplit, end: int) -> dict[Origin, list[int]]:
    """By record: the rows with its pieces other than the last, in the order of the text."""
    rows = split.full_packs()
    earlier = defaultdict(list)
    for row, (segment,) in zip(rows.tolist(), split.segments(rows), strict=True):
        if not segment.is_all_trained:
            raise _not_all_trained(split, segment)
        if segment.ids[-1] != end:
            earlier[segment.origin].append(row)
    has_later_pieces = len(split.table) > split.manifest.splits[split.name].samples
    if split.manifest.recipe.max_packs == len(split.shards) and (earlier or has_later_pieces):
        raise MindshardError(
            f"--max-packs may have left out pieces of the documents that are longer than a row. "
            f"{_IN_ORDER}"
        )
    return earlier


def _not_all_trained(split: StoredSplit, segment: Segment) -> MindshardError:
    return MindshardError(
        f"{split.place(segment)}: has tokens that are not trained, such as a prompt. Megatron's "
        f"loader trains every token. {_FOR_DIALOGUES}"
    )


def _no_end(split: StoredSplit, segment: Segment, end: int) -> MindshardError:
    return MindshardError(
        f"{split.place(segment)}: does not end in the token {end}, so it is not a whole document. "
        f"Convert only plain text. {_FOR_DIALOGUES}"
    )
