"""Any set of shards as Parquet, or as a folder that `datasets.load_from_disk` opens."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np

from converters.core.arrays import Batch
from converters.core.errors import MindshardError
from converters.core.extras import needs_extra
from converters.core.notices import Notices
from converters.export.sft_trainer import SafeRows, misread_as_stored, needs_settings, safe_rows
from converters.export.splits import open_checked
from converters.layouts.causal import CausalLayout
from converters.mindrecord.header import ColumnType
from converters.mindrecord.reader import RaggedRows
from converters.readers.shards import Shards
from converters.readers.views import View, Viewer

with needs_extra("hf", "Exporting"):
    import pyarrow
    import pyarrow.parquet

_VALUES_PER_BATCH = 1 << 21


def export(
    path: str,
    output: Path,
    format: Literal["datasets", "parquet"],
    split: str | None,
    view: View,
    notices: Notices | None = None,
) -> dict[str, int]:
    """Returns the rows of each split. An `output` that ends in .parquet takes one split."""
    output = output.expanduser()
    if output.exists():
        raise MindshardError(f"{output} already exists. Remove it, or choose another name.")
    is_file = format == "parquet" and output.suffix == ".parquet"
    found = open_checked(path, split or ("train" if is_file else None))
    sets = {shards.split: shards for shards in found}
    for shards in found:
        if not len(shards):
            raise MindshardError(f"{shards.paths[0]}: has no rows to export.")
        if set(shards.columns) != set(found[0].columns):
            raise MindshardError(f"{path}: its splits differ in columns. Export each with --split.")
    safe = _fit_for_trainers(found, view, notices or Notices())
    tables = {name: _tables(shards, view, safe) for name, shards in sets.items()}

    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=f".{output.name}.") as scratch:
        staged = Path(scratch, "export")
        if format == "datasets":
            _write_dataset(staged, tables)
        elif is_file:
            _write(pyarrow.parquet.ParquetWriter, staged, tables[found[0].split])
        else:
            staged.mkdir()
            for name in sets:
                _write(pyarrow.parquet.ParquetWriter, staged / f"{name}.parquet", tables[name])
        staged.rename(output)
    return {name: len(shards) for name, shards in sets.items()}


def _fit_for_trainers(sets: list[Shards], view: View, notices: Notices) -> SafeRows | None:
    """Decided for all splits at once, so that they have the same columns."""
    first = sets[0]
    # Not so with images, or if another writer means something else by a usual name.
    are_arrays = all(np.ndim(first[0][name]) for name in first.names.values())
    if not (are_arrays and isinstance(first.row_layout, CausalLayout) and len(first.sides) == 1):
        return None
    groups = (group for shards in sets for group in _batches(shards, "transformers"))
    views = (batch for group in groups for _, batch, _ in group)
    if view == "stored":
        # Another writer's rows may have no other view, and must still be exported as they are.
        if notice := misread_as_stored(first, views if first.output else ()):
            notices.add(notice)
        return None
    if safe := safe_rows(first, views):
        notices.add(needs_settings(safe))
    return safe


def _write_dataset(folder: Path, splits: dict[str, Iterator[Any]]) -> None:
    with needs_extra("hf", "Exporting"):
        import datasets
    loaded = {}
    for name, tables in splits.items():
        _write(pyarrow.ipc.new_stream, arrow := folder.with_name(f"{name}.arrow"), tables)
        loaded[name] = datasets.Dataset.from_file(str(arrow))
    whole = datasets.DatasetDict(loaded) if len(loaded) > 1 else loaded.popitem()[1]
    whole.save_to_disk(str(folder))


def _write(open_writer: Any, path: Path, tables: Iterator[Any]) -> None:
    first = next(tables)
    with open_writer(str(path), first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _batches(shards: Shards, view: View) -> Iterator[list[tuple[range, Batch, Batch]]]:
    """In that view, and as stored. Rows of unlike lengths come in a list, a batch for each."""
    viewer = Viewer(shards, view, False, None)
    usual = sum(
        np.size(value) if isinstance(value, np.ndarray) else 20_000 for value in shards[0].values()
    )
    step = max(1, _VALUES_PER_BATCH // max(1, usual))

    def read(rows: range) -> tuple[range, Batch, Batch]:
        stored = shards.batch(rows)
        return rows, viewer.of(rows, stored), stored

    for start in range(0, len(shards), step):
        rows = range(start, min(start + step, len(shards)))
        try:
            yield [read(rows)]
        except RaggedRows:
            yield [read(range(row, row + 1)) for row in rows]


def _tables(shards: Shards, view: View, safe: SafeRows | None) -> Iterator[Any]:
    def table(rows: range, batch: Batch, stored: Batch) -> Any:
        if view == "transformers" and len(shards.sides) > 1:
            return _token_columns_of_trl(shards, rows, batch)
        columns = safe.columns(batch) if safe else batch
        columns = columns | {k: v for k, v in stored.items() if isinstance(v, list)}
        types = shards.schema.columns
        return pyarrow.table({k: _array(v, types.get(k)) for k, v in columns.items()})

    for group in _batches(shards, view):
        yield pyarrow.concat_tables(table(*batch) for batch in group).combine_chunks()


def _token_columns_of_trl(shards: Shards, rows: range, batch: Batch) -> Any:
    """A table has one row for a pair. TRL's preference collator makes the batch of these."""
    ids, is_scored, pairs = batch["input_ids"], batch["completion_mask"] != 0, len(rows)
    starts, ends = is_scored.argmax(axis=1), ids.shape[1] - is_scored[:, ::-1].argmax(axis=1)
    has_gap = (ends - starts != is_scored.sum(axis=1)).reshape(2, pairs).any(axis=0)
    heads = np.where(np.arange(starts.max()) < starts[:, None], ids[:, : starts.max()], -1)
    if (is_unfit := has_gap | (heads[:pairs] != heads[pairs:]).any(axis=1)).any():
        raise MindshardError(
            f"{shards.paths[0].parent}: {shards.split} row {rows[is_unfit.argmax()]}: is not one "
            "shared prompt and two answers that are scored whole, so TRL's columns would lose "
            "tokens. Convert with another --template."
        )
    firsts = batch["attention_mask"][:pairs].argmax(axis=1)
    prompts = [row[first:start] for row, first, start in zip(ids, firsts, starts, strict=False)]
    answers = [row[start:end] for row, start, end in zip(ids, starts, ends, strict=True)]
    return pyarrow.table(
        {"prompt_ids": prompts, "chosen_ids": answers[:pairs], "rejected_ids": answers[pairs:]}
    )


def _array(values: Any, column: ColumnType | None) -> Any:
    if isinstance(values, list):
        if column is None:  # we added it
            return pyarrow.array(values)
        is_text = column.type == "string"
        return pyarrow.array(values, pyarrow.large_string() if is_text else pyarrow.large_binary())
    array = pyarrow.array(values.ravel())
    for depth in range(values.ndim - 1, 0, -1):
        offsets = np.arange(np.prod(values.shape[:depth]) + 1) * values.shape[depth]
        array = pyarrow.ListArray.from_arrays(offsets.astype(np.int32), array)
    return array
