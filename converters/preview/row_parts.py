"""A stored row as its samples and its padding, each with the record that it came from."""

from dataclasses import replace
from typing import Any

import numpy as np

from converters.core.arrays import IGNORE, IntVector
from converters.layouts import foreign
from converters.layouts.stored import RowPart, counted_labels
from converters.readers.shards import Shards

FIRST_ROLES = ("sample", "input", "chosen")  # each sample has one part with such a role


def has_tokens(shards: Shards) -> bool:
    columns = shards.schema.columns
    types = {name: columns[name].type for kind, name in shards.names.items() if kind != "images"}
    tokens = (types.get(names.get("tokens", ""), "") for names in shards.sides.values())
    are_numbers = {"string", "bytes"}.isdisjoint(types.values())
    return are_numbers and all(kind.startswith("int") for kind in tokens)


def parts_of(shards: Shards, number: int, row: dict[str, Any], eos: int | None) -> list[RowPart]:
    parts = []
    for role, names in shards.sides.items():
        columns = {kind: np.ravel(row[name]) for kind, name in names.items() if kind != "images"}
        for part in _parts_of_side(shards, number, columns, eos):
            parts.append(replace(part, role=role) if part.role == "sample" else part)
    return parts


def _parts_of_side(
    shards: Shards, number: int, columns: dict[str, IntVector], eos: int | None
) -> list[RowPart]:
    ids = columns["tokens"].astype(np.int64)
    if "loss_mask" in columns and len(columns["loss_mask"]) != len(columns.get("labels", ids)):
        del columns["loss_mask"]
    labels = counted_labels(columns, {kind: kind for kind in columns}).ravel().astype(np.int64)
    origins: list[tuple[str, int]] = []
    if shards.output and shards.samples is not None:
        entries = shards.samples[slice(*shards.sample_bounds[number : number + 2])]
        bounds = [*entries["start"].tolist(), int(entries["start"][-1] + entries["length"][-1])]
        inputs = shards.output.manifest.inputs
        origins = [(inputs[file].name, record) for *_, file, record in entries.tolist()]
        if len(shards.sides) > 1:  # the table has only the longer one's length
            bounds = foreign.guessed_bounds(columns, labels, eos)
    else:
        bounds = foreign.guessed_bounds(columns, labels, eos)
        if not {"labels", "loss_mask"} & set(columns):  # trainers then mask the padding themselves
            labels[: bounds[0]] = labels[bounds[-1] :] = IGNORE

    layout = shards.row_layout if len(labels) == len(ids) else None
    parts = (layout or foreign.UNRELATED_LABELS).parts(ids, labels, bounds)
    samples = (part for part in parts if part.role in ("sample", "input"))
    for sample, origin in zip(samples, origins, strict=False):
        sample.file, sample.record = origin
    return [part for part in parts if part.role != "padding" or len(part.ids)]
