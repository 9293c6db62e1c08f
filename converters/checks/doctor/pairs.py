"""A DPO job against a set of preference pairs. Every row is read."""

from collections import defaultdict
from typing import Any

import numpy as np

from converters.checks.doctor.survey import Hits, row_batches
from converters.core.arrays import BoolVector, IntMatrix
from converters.layouts.foreign import up_to_last
from converters.layouts.targets import PAIRED, load_target
from converters.readers.shards import Shards
from converters.trainers.findings import Finding, Findings, some_of
from converters.trainers.job import TrainingJob
from converters.trainers.rules import holds_integers

_CONVERT = f"Convert with --target {PAIRED}."
_IN_ROWS = {
    "label-shift": "The labels are not the tokens in place, as a model that shifts needs them,",
    "nothing-trained": "A side has no scored token, so the loss divides by zero,",
    "pair-prompts": "The two sides have different prompts, or score them,",
    "pair-sides": "The two sides are equal, which teaches nothing,",
}


def check_pairs(job: TrainingJob, shards: Shards, vocab_size: int | None) -> Findings:
    names = load_target(PAIRED).columns
    if missing := [name for name in names if not holds_integers(shards, name)]:
        yield Finding("missing-column", f"DPO needs the columns {some_of(missing)}.", _CONVERT)
        return
    if any(job.arguments.get(name) != name for name in names if "attention" not in name):
        problem = "The DPO model takes its columns in another order, unless it gets their names."
        fix = f"Set input_columns, output_columns and construct_args_key to [{', '.join(names)}]."
        yield Finding("column-order", problem, fix)
    hits, widths, highest = defaultdict[str, Hits](Hits), set[int](), 0
    for rows, batch in row_batches(shards):
        widths.update(batch[name].shape[-1] for name in names)
        if len(widths) > 1:
            yield Finding("row-length", "The columns or the rows differ in length.", _CONVERT)
            return
        sides = [
            {kind: batch[name] for kind, name in side.items()} for side in shards.sides.values()
        ]
        highest = max(highest, *(int(side["tokens"].max()) for side in sides))
        for code, is_hit in _faulty_rows(sides, job.model.pad_token_id).items():
            hits[code].add(rows[is_hit])
    yield from _findings(job, shards, hits, widths.pop())
    if vocab_size and highest >= vocab_size:
        problem = f"The rows hold id {highest:,}, but the vocabulary has {vocab_size:,}."
        yield Finding("vocabulary", problem, "Convert with the model's own tokenizer.")


def _faulty_rows(sides: list[dict[str, Any]], pad: int) -> dict[str, BoolVector]:
    ids, labels = (np.stack([side[kind] for side in sides]) for kind in ("tokens", "labels"))
    is_scored = np.stack([side["loss_mask"] != 0 for side in sides])
    is_scored[:, :, 0] = False  # nothing predicts the first token
    prompts: IntMatrix = is_scored.argmax(axis=2)
    in_prompt = np.arange(ids.shape[2]) < prompts[0][:, None]
    is_text = np.stack([up_to_last(scored) for scored in is_scored])
    is_input = np.roll(is_text, -1, axis=2) & is_text
    differs = ids[0] != ids[1]
    # A template may label one token, the next turn's marker, as the stop.
    return {
        "label-shift": (((labels != ids) & is_scored).sum(axis=2) > 1).any(axis=0),
        "nothing-trained": ~is_scored.any(axis=2).all(axis=0),
        "pair-prompts": (prompts[0] != prompts[1]) | (differs & in_prompt).any(axis=1),
        "pair-sides": ~differs.any(axis=1),
        "pad-in-text": ((ids == pad) & is_input).any(axis=(0, 2)),
    }


def _findings(job: TrainingJob, shards: Shards, hits: dict[str, Hits], width: int) -> Findings:
    for code, problem in _IN_ROWS.items():
        if hits[code]:
            yield Finding(code, f"{problem} in {hits[code]}.", _CONVERT)
    if (length := job.model.seq_length) and width != length + 1:
        problem = f"The rows hold {width:,} tokens, but this model takes {length + 1:,}."
        fix = f"Set seq_length: {width - 1}, or convert with --seq-length {length}."
        yield Finding("row-length", problem, fix)
    if hits["pad-in-text"] and job.hides_pad:
        safe = shards.output and shards.output.manifest.special_ids.safe_pad
        yield Finding(
            "pad-in-text",
            f"pad_token_id {job.model.pad_token_id} occurs in the text of {hits['pad-in-text']}, "
            "where the model hides it from attention.",
            f"Set pad_token_id to {'an id that no text holds' if safe is None else safe}.",
        )
