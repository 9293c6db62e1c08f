"""A set as MindSpeed-LLM's fine-tuning, packed or pairwise files, with the flags that read them.

Labels stand at their own tokens, since its model shifts them. Each key has a pair of files.
"""

import re
import shlex
import tempfile
from array import array
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from converters.core.arrays import IGNORE, IntVector, starts_of
from converters.core.errors import MindshardError
from converters.core.notices import warning
from converters.core.recipe import SPLITS
from converters.export.capping import Cap
from converters.export.indexed import indexed_writer
from converters.export.segments import Segment, StoredSplit, open_splits
from converters.export.staging import Exported, staged_files
from converters.layouts.balancing import Pieces, balanced_bins
from converters.layouts.packing import best_fit_decreasing, rows_of_bins
from converters.layouts.stored import trained_end
from converters.layouts.targets import ALIGNED, PACKED, PAIRED, SHIFTED

_PATH_IS_A_PATTERN = warning(
    "path_is_a_pattern",
    "MindSpeed-LLM reads --data-path as a pattern, and may not find these files.",
    "Move them to a path without any of {signs}",
    manual="Move the files to a path without the printed signs.",
)

_Entry = tuple[IntVector, ...]  # one sequence for each key

_KEYS = ("input_ids", "attention_mask", "labels")
_PAIR_KEYS = ("chosen_input_ids", "chosen_labels", "rejected_input_ids", "rejected_labels")
# It loads every key that it finds, and reuses a shuffle index whatever the files now hold.
_TAKEN = [
    "_packed_*_document*",
    *(f"_{split}_indexmap_*_decoder_packed_idx.npy" for split in ("train", "valid", "test")),
]
_FINE_TUNING = "--stage sft --is-instruction-dataset"
# Without --neat-pack every EOS would end a segment, also one that closes a question.
# With several packs in a micro-batch, it can take later samples for padding, and join them.
_PACKED = (
    f"{_FINE_TUNING} --reset-attention-mask --reset-position-ids --neat-pack --micro-batch-size 1"
)
_PAIRWISE = "--stage dpo --is-instruction-dataset --is-pairwise-dataset"


def export_mindspeed(
    path: str, output: Path, split: str | None = None, seq_length: int | None = None
) -> Exported:
    """It reads only one prefix, so the splits follow one another, and its --split parts them."""
    with staged_files(output, _TAKEN) as staging, ExitStack() as files:
        splits = open_splits(path, split)
        cap = Cap(splits[0].manifest.recipe, seq_length)
        unit, keys, flags, sequences_of = _FILES[splits[0].layout.name]
        stems = (staging.stem(f"_packed_{key}_document") for key in keys)
        writers = [files.enter_context(indexed_writer(stem)) for stem in stems]
        counts = {}
        for stored in splits:
            before = len(writers[0])
            for entry in sequences_of(stored, cap, staging.folder):
                for writer, values in zip(writers, entry, strict=True):
                    writer.add(values)
            counts[stored.name] = len(writers[0]) - before
    prefix, shares = str(staging.prefix), ",".join(str(counts.get(name, 0)) for name in SPLITS)
    settings = (
        f"--data-path {shlex.quote(prefix)} --split {shares} --seq-length {cap.length} {flags}"
    )
    warnings = [*cap.warnings()]
    if signs := "".join(dict.fromkeys(re.findall(r"[][(){}*+?|^$\\]", prefix))):
        warnings.append(_PATH_IS_A_PATTERN.filled(signs=signs))
    return Exported(unit, counts, staging.published, settings, [*map(str, warnings)])


def _samples(split: StoredSplit, cap: Cap, scratch: Path) -> Iterator[_Entry]:
    """One for each row. Documents that share a row stay together, as they are trained."""
    for segments in split.segments():
        ids = np.concatenate([segment.ids for segment in segments])
        labels = np.concatenate([segment.labels for segment in segments])
        row = cap(split, Segment(ids, labels, segments[-1].origin))
        yield row.ids, np.ones_like(row.ids), row.labels


def _packs(split: StoredSplit, cap: Cap, scratch: Path) -> Iterator[_Entry]:
    """Packed anew: here a sample's last token takes a position too, so a stored row would not fit.

    The samples wait on disk meanwhile.
    """
    with tempfile.TemporaryFile(dir=scratch) as spool:
        described = array("i")  # as `Pieces`
        for segment in chain.from_iterable(split.segments()):
            sample = cap(split, segment)
            pairs = np.column_stack([sample.ids, sample.labels]).astype(np.int32)
            pairs[0, 1] = IGNORE  # or the sample before it would learn to predict this token
            # --pack-split can leave a piece of a prompt alone. A pack of those would have no loss.
            if trained := np.count_nonzero(pairs[:, 1] != IGNORE):
                spool.write(pairs.tobytes())
                source = split.manifest.inputs[segment.origin[0]].source
                described.extend((len(pairs), int(trained), source))
        pieces = Pieces(*np.array(described, np.int64).reshape(-1, 3).T)
        recipe, lengths, starts = split.manifest.recipe, pieces.size, starts_of(pieces.size)
        if recipe.pack == "balanced":
            bins = balanced_bins(pieces, cap.length, cap.length, recipe.seed)
        else:
            bins = best_fit_decreasing(lengths, cap.length, cap.length)
        rows = rows_of_bins(recipe.seed, int(bins.max()) + 1)[bins]
        order, ends = rows.argsort(kind="stable"), np.bincount(rows).cumsum()
        for first, last in zip(np.append(0, ends), ends, strict=False):
            ids = np.full(cap.length, split.manifest.special_ids.pad)
            numbers, labels, used = np.zeros_like(ids), np.full_like(ids, IGNORE), 0
            for number, member in enumerate(order[first:last].tolist(), 1):
                spool.seek(8 * starts[member])
                pairs = np.frombuffer(spool.read(8 * lengths[member]), np.int32).reshape(-1, 2)
                own = slice(used, used + len(pairs))
                ids[own], numbers[own], labels[own] = pairs[:, 0], number, pairs[:, 1]
                used = own.stop
            yield ids, numbers, labels


def _pairs(split: StoredSplit, cap: Cap, scratch: Path) -> Iterator[_Entry]:
    """It gives both sides the chosen one's prompt, and scores all that follows, whatever the label.

    So each side must be that prompt and one answer, with nothing after it.
    """
    for sides in split.segments():
        chosen, rejected = (cap(split, _to_end_of_answer(side)) for side in sides)
        prompt = int((chosen.labels != IGNORE).argmax())
        for side in (chosen, rejected):
            rebuilt = np.append(np.full(prompt, IGNORE), side.ids[prompt:])
            is_shared = np.array_equal(side.ids[:prompt], chosen.ids[:prompt])
            if not (is_shared and np.array_equal(side.labels, rebuilt)):
                raise MindshardError(
                    f"{split.place(side)}: is not one shared prompt and two answers that are "
                    "scored whole. MindSpeed-LLM would score other tokens. Convert with another "
                    "--template."
                )
        if np.array_equal(chosen.ids, rejected.ids):
            raise cap.refusal(split, chosen, "its sides would become equal")
        yield chosen.ids, chosen.labels, rejected.ids, rejected.labels


def _to_end_of_answer(side: Segment) -> Segment:
    """Without what a template writes after the stop token, such as ChatML's newline."""
    end = trained_end(side.labels)
    return replace(side, ids=side.ids[:end], labels=side.labels[:end])


# By layout: what one entry of the files is, their keys, the flags that read them, and their source.
_FILES = {
    ALIGNED: ("samples", _KEYS, _FINE_TUNING, _samples),
    SHIFTED: ("samples", _KEYS, _FINE_TUNING, _samples),
    PACKED: ("packs", _KEYS, _PACKED, _packs),
    PAIRED: ("pairs", _PAIR_KEYS, _PAIRWISE, _pairs),
}
