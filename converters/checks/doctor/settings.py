"""The YAML's columns and switches, against the set's schema. No row is read."""

from converters.layouts.columns import COLUMNS
from converters.layouts.targets import PACKED, SHIFTED
from converters.readers.shards import Shards
from converters.trainers.findings import Finding, Findings, caution
from converters.trainers.job import TrainingJob
from converters.trainers.rules import holds_integers, packing_obstacles, several_packed_rows
from converters.trainers.stanzas import yaml_list

ARGUMENT_FOR = {kind: column.argument for kind, column in COLUMNS.items()}


def check_columns(job: TrainingJob, shards: Shards) -> Findings:
    fix = _columns_fix(job, shards)
    listed = dict.fromkeys([*job.columns, *job.delivered])
    if missing := [name for name in listed if name not in shards.columns]:
        problem = f"The set has no column {', '.join(missing)}. It has {', '.join(shards.columns)}."
        yield Finding("missing-column", problem, fix)
    elif len(set(job.columns)) < len(job.columns):
        yield Finding("column-order", "A column is listed twice.", fix)
    elif (
        not job.dataset.eod_reset
        and job.trainer == "graph"
        and not set(job.delivered) <= set(job.columns)
    ):
        yield Finding("missing-column", "output_columns has more than input_columns.", "Remove it.")
    elif "input_ids" not in job.arguments:
        yield Finding("column-order", "No column reaches the model as input_ids.", fix)
    elif misplaced := _misplaced(job, shards):
        yield Finding("column-order", f"The model would get {' and '.join(misplaced)}.", fix)
    elif "labels" not in job.arguments and not job.forward.shifts:
        if "labels" not in shards.names:
            fix = f"Convert with --target {SHIFTED}, which stores labels for plain text too."
        yield Finding("labels-unused", "This model has no target without labels.", fix)
    elif job.trainer == "graph" and not job.dataset.construct_args_key and _is_ambiguous(job):
        problem = (
            "Without construct_args_key, MindFormers 2.1 passes these columns by name and older "
            "releases by position, and only one of the two is right."
        )
        yield caution("implicit-arguments", problem, fix)
    if "images" in shards.names:
        problem = (
            "The rows hold encoded images, which MindFormers' loaders do not make into tensors."
        )
        yield caution("images-unused", problem, "Load the set with make_dataset, which does.")
    yield from _check_types(job, shards)


def _misplaced(job: TrainingJob, shards: Shards) -> list[str]:
    proper = {name: ARGUMENT_FOR.get(kind) for kind, name in shards.names.items()}
    return [
        f"{column} as {argument}"
        for argument, column in job.arguments.items()
        # Training ignores input_position, where Qwen's third column ends up.
        if proper.get(column) not in (None, argument) and argument != "input_position"
    ]


def _is_ambiguous(job: TrainingJob) -> bool:
    by_position = list(job.arguments) if job.family == "legacy" else ["input_ids"]
    return job.delivered != by_position


def _columns_fix(job: TrainingJob, shards: Shards) -> str:
    takes = job.kind.takes
    kinds = [kind for kind in takes if kind in shards.names and kind != "causal_mask"]
    if "tokens" not in kinds:
        return f"List the column of token ids first in {job.columns_key}, or convert again."
    columns = yaml_list([shards.names[kind] for kind in kinds])
    arguments = yaml_list([ARGUMENT_FOR[kind] for kind in kinds])
    if job.trainer == "graph":
        also = ", and remove output_columns" * bool(job.dataset.output_columns)
        return f"Set input_columns: {columns} and construct_args_key: {arguments}{also}."
    if columns != arguments:
        return f"Convert with --target {SHIFTED}: this trainer cannot rename columns."
    return f"Set column_names: {columns}."


def _check_types(job: TrainingJob, shards: Shards) -> Findings:
    fix = "Write the column as int32 with shape [-1]."
    for argument, name in job.arguments.items():
        if name not in shards.columns or argument not in ARGUMENT_FOR.values():
            continue
        is_cast = job.trainer == "graph" and name in ("input_ids", "labels")
        if argument in ("input_ids", "labels") and not holds_integers(shards, name):
            yield Finding("column-type", f"{name} is not an array of integers.", fix)
        elif shards.schema.columns[name].type == "int64" and not is_cast:
            yield caution("column-type", f"{name} is int64, and nothing casts it to int32.", fix)


def check_packing(job: TrainingJob, shards: Shards) -> Findings:
    model, ends = job.model, job.arguments.get("actual_seq_len")
    if ends is None:
        if "sample_ends" in shards.names and not job.acts_on("attention_mask"):
            problem = "The model gets no actual_seq_len, so packed samples attend to one another."
            fix = f"Use the YAML saved with a packed set, or convert with --target {SHIFTED}."
            yield Finding("packing-unused", problem, fix)
        elif model.use_eod_attn_mask_compression:
            problem = "use_eod_attn_mask_compression is on, but the model gets no actual_seq_len."
            yield Finding(
                "packing-switch", problem, f"Remove it, or convert with --target {PACKED}."
            )
        return
    fix = "Set use_eod_attn_mask_compression: true and use_flash_attention: true on the model."
    if not model.use_eod_attn_mask_compression:
        problem = "The model ignores actual_seq_len, so packed samples attend to one another."
        yield Finding("packing-switch", problem, fix)
    yield from packing_obstacles(job, model.seq_length)
    ranks = job.ranks
    if job.trainer == "pynative":
        if job.columns[-1] != ends:
            problem = f"The loader adds row offsets to the last column, here {job.columns[-1]}."
            yield Finding("packing-order", problem, f"Move {ends} to the end of column_names.")
    elif job.batch_size == 1 and ranks.batch_factor > ranks.micro_batches:
        yield several_packed_rows()
