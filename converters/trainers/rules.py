"""What a training YAML must say, whatever the rows hold. `doctor` and the writer both ask here."""

import os
import re
from collections.abc import Iterator

from converters.core.notices import Notice, warning
from converters.layouts.columns import COLUMNS
from converters.layouts.targets import PACKED, SHIFTED
from converters.mindrecord.reader import ShardSet
from converters.trainers.findings import Finding, Findings, caution
from converters.trainers.job import TrainingJob
from converters.trainers.kinds import DPO_DATASET, DPO_WEIGHTS, SHORTEST_COMPRESSED_MASK
from converters.trainers.models import UNSUITABLE, UNSUITABLE_IF_LEGACY

_TOO_FEW_ROWS = warning(
    "too-few-rows",
    "The {rows:,} rows do not fill one step of {step:,}.",
    "Add data, or lower the batch and micro-batch sizes.",
)
_UNKNOWN_MODEL = warning(
    "unknown-model",
    "It is not known how {model} takes its labels. It is taken to shift and mask them as {like} "
    "does.",
    "Read its `construct`: it must use the labels that it gets, and skip those that are -100.",
    manual="Check that its `construct` uses the labels, and skips -100.",
)
_UNKNOWN_OPTION = warning(
    "unknown-option",
    "It is not known what {option} does to this model's labels and masks. It is taken to change "
    "nothing.",
    "Remove it, or read what the model's `construct` does with it.",
)
_PADDING_ATTENDED = warning(
    "padding-attended",
    "The rows have padding before the text, and this job does not hide it from attention.",
    "Convert with --padding right.",
)
_COMPRESS = (
    "Set use_attn_mask_compression: true on the model. That needs flash attention, padding on the "
    f"right, and a seq_length of at least {SHORTEST_COMPRESSED_MASK}."
)
ZERO_HIDDEN = warning(
    "zero-in-text",
    "The text holds id 0. MindFormers 1.6 and 1.7 hide it from attention, because their mcore "
    "models ignore pad_token_id. From 1.8 on, this job is right.",
    _COMPRESS,
)

PADDING_RUN = 8  # so many equal ids at the end of a row are taken for padding
DATASET_CLASSES = ("", "CausalLanguageModelDataset", "KeyWordGenDataset", DPO_DATASET)
_TOO_SHORT = f"The compressed mask needs a seq_length of at least {SHORTEST_COMPRESSED_MASK}."


def check_settings(job: TrainingJob) -> Findings:
    yield from check_model(job)
    yield from map(Finding.of, check_model_is_known(job))
    yield from check_reading(job)
    yield from _check_mask_options(job)
    if job.compares:
        yield from _check_dpo(job)


def check_reading(job: TrainingJob) -> Findings:
    yield from _check_loader(job)
    yield from _check_dataset(job)
    yield from _check_strategy(job)


def _check_mask_options(job: TrainingJob) -> Findings:
    model = job.model
    is_compressed = model.use_attn_mask_compression or model.use_eod_attn_mask_compression
    if job.needs_compressed_mask and not is_compressed:
        yield Finding("context-parallel", "context_parallel needs a compressed mask.", _COMPRESS)
    if job.acts_on("use_attn_mask_compression") and _is_too_short(model.seq_length):
        yield Finding("compressed-mask", _TOO_SHORT, "Set use_attn_mask_compression: false.")
    if job.acts_on("eod_reset") and not job.acts_on("attention_mask"):
        problem = "With eod_reset and no attention_mask, this model takes token ids for positions."
        yield Finding("eod-reset", problem, "Set eod_reset: False on the model.")


def _is_too_short(seq_length: int | None) -> bool:
    return 0 < (seq_length or 0) < SHORTEST_COMPRESSED_MASK


def _check_dpo(job: TrainingJob) -> Findings:
    """As MindFormers 1.5 has it."""
    model = job.model
    needs = {
        f"the task's type: {DPO_DATASET}": job.dataset_class == DPO_DATASET,
        "output_columns like input_columns": bool(job.dataset.output_columns),
        "rl_config: {rl_type: dpo} on the model": model.rl_config.get("rl_type") == "dpo",
        "dataset_config: {use_data_packing: False} on the model": (
            model.dataset_config.get("use_data_packing") is False
        ),
        "input_sliced_sig: False on the model": not model.input_sliced_sig,
    } | {
        f"{key}: {usual} in rl_config": key in model.rl_config for key, usual in DPO_WEIGHTS.items()
    }
    for setting, is_set in needs.items():
        if not is_set:
            yield Finding(
                "dpo-settings", "The job is not set up for these pairs.", f"Set {setting}."
            )


def check_model(job: TrainingJob) -> Findings:
    unsuitable = UNSUITABLE | (UNSUITABLE_IF_LEGACY if job.family == "legacy" else {})
    for part, (why, fix) in unsuitable.items():
        if re.search(part, job.model.type, re.IGNORECASE):
            yield Finding("model", f"{job.model.type} {why}.", fix)
            return


def check_model_is_known(job: TrainingJob) -> Iterator[Notice]:
    if any(check_model(job)):
        return
    if job.taken_for:
        yield _UNKNOWN_MODEL.filled(model=job.model.type, like=job.taken_for)
    yield from (_UNKNOWN_OPTION.filled(option=option) for option in job.unread_options)


def check_left_padding(job: TrainingJob) -> Iterator[Notice]:
    if not (job.hides_pad or job.acts_on("attention_mask")):
        yield _PADDING_ATTENDED


def _check_loader(job: TrainingJob) -> Findings:
    loader, given = job.loader, job.loader_settings
    if loader.type != "MindDataset":
        problem = f"The YAML reads through {loader.type}, which takes no MindRecord files."
        fix = "Replace the whole loader with one of `type: MindDataset` that names the shards."
        yield Finding("loader-type", problem, fix)
        return
    keys = [key for key in given if key not in job.kind.loader_keys]
    if "dataset_dir" in given and not loader.dataset_dir and loader.dataset_files:
        keys.append("dataset_dir")  # only one that is filled in is taken out
    if not set(job.columns) <= set(given.get("columns_list") or job.columns):
        keys.append("columns_list")
    if keys:
        problem = f"MindDataset does not work with the loader's {', '.join(dict.fromkeys(keys))}."
        yield Finding("loader-keys", problem, "Remove that. Packing is switched on in the model.")
    if not isinstance(given.get("shuffle"), bool | None):
        problem = f"MindDataset does not take {given['shuffle']!r} for shuffle."
        yield Finding("loader-keys", problem, "Set shuffle: True, without quotes.")
    if (count := given.get("num_samples")) is not None and (type(count) is not int or count < 0):
        problem = f"MindDataset does not take {count!r} for num_samples."
        yield Finding("loader-keys", problem, "Remove num_samples.")


def _check_dataset(job: TrainingJob) -> Findings:
    dataset = job.dataset
    if job.dataset_class not in DATASET_CLASSES:
        problem = f"{job.dataset_class} expects text or images, not rows of tokens."
        yield Finding("loader-type", problem, "Set the task's type: CausalLanguageModelDataset.")
    if job.trainer == "graph" and job.is_whole and dataset.drop_remainder is None:
        problem = "The dataset has no drop_remainder, for which MindFormers has no default."
        yield Finding("loader-keys", problem, "Set drop_remainder: True beside the loader.")
    if dataset.eod_reset and len(job.columns) > 1:
        problem = "eod_reset takes input_ids alone, and fails on any other column."
        yield Finding("eod-reset", problem, f"Remove it. To pack, convert with --target {PACKED}.")
    if dataset.balance_enabled and job.trainer == "pynative":
        problem = "MindFormers does not allow balance_enabled with MindDataset."
        yield Finding("loader-keys", problem, "Set balance_enabled: false.")
    if dataset.num_parallel_workers > (cores := os.cpu_count() or 1):
        yield caution(
            "workers",
            f"num_parallel_workers is {dataset.num_parallel_workers}, which MindSpore refuses on "
            f"a host with {cores} cores, like this one.",
            f"To train here, set it to {cores} or less.",
        )
    if job.trainer == "graph" and dataset.seed not in (None, job.seed):
        problem = f"The trainer replaces the dataset's seed {dataset.seed} with {job.seed}."
        yield caution("seed", problem, f"Set the top-level `seed: {dataset.seed}`.")


def check_batch(job: TrainingJob, rows: int) -> Iterator[Notice]:
    ranks = job.ranks
    sharing = ranks.data_parallel if ranks.are_split_by_strategy else 1
    step = job.batch_size * ranks.micro_batches * sharing
    if job.trainer == "graph" and not job.evaluates and rows < step:
        yield _TOO_FEW_ROWS.filled(rows=rows, step=step)


def holds_integers(shards: ShardSet, name: str) -> bool:
    column = shards.schema.columns.get(name)
    return column is not None and column.type.startswith("int") and column.is_blob


def wanted_strategy(job: TrainingJob, kinds: list[str]) -> list[list[int]]:
    return [[job.ranks.data_parallel] + [1] * (COLUMNS[k].batch_dimensions - 1) for k in kinds]


def _check_strategy(job: TrainingJob) -> Findings:
    ranks, strategy = job.ranks, job.ranks.strategy
    if job.trainer != "graph" or not ranks.are_split_by_strategy or job.dataset.eod_reset:
        return
    by_column = {column: argument for argument, column in job.arguments.items()}
    is_mask = [by_column.get(column) == "attention_mask" for column in job.delivered]
    wanted = wanted_strategy(job, ["causal_mask" if mask else "tokens" for mask in is_mask])
    fix = f"Set parallel.dataset_strategy: {wanted} and parallel.full_batch: False."
    problem = None
    if strategy is None:
        problem = None if ranks.full_batch else "full_batch: False needs a dataset_strategy."
    elif len(strategy) != len(wanted):
        problem = f"dataset_strategy has {len(strategy)} entries for {len(wanted)} columns."
    elif any(entry[:1] != [ranks.data_parallel] for entry in strategy):
        problem = f"dataset_strategy does not split rows over the {ranks.data_parallel} data ranks."
    elif any(len(own) != 2 for own, mask in zip(strategy, is_mask, strict=True) if not mask):
        problem = "An entry of dataset_strategy does not have the two dimensions of its column."
    if problem:
        yield Finding("dataset-strategy", problem, fix)
    elif strategy and ranks.full_batch and ranks.data_parallel > 1:
        problem = "With full_batch: True, only MindFormers 2 follows dataset_strategy."
        yield caution("dataset-strategy", problem, fix)


def packing_obstacles(job: TrainingJob, seq_length: int | None) -> Findings:
    """What keeps this job from taking packed rows, even with the right columns and switches."""
    instead = f"convert with --target {SHIFTED}"
    if not job.kind.is_mcore:
        problem = "Only mcore models keep the samples of a packed row apart."
        yield Finding("packing-model", problem, f"Do not pack: {instead}.")
    if job.model.use_flash_attention is False:
        problem = "The compressed mask needs flash attention."
        yield Finding("packing-switch", problem, "Set use_flash_attention: true on the model.")
    if job.model.use_ring_attention:
        problem = "Ring attention ignores actual_seq_len, so packed samples attend to one another."
        yield Finding("packing-switch", problem, f"Remove use_ring_attention, or {instead}.")
    if _is_too_short(seq_length):
        yield Finding(
            "packing-length",
            _TOO_SHORT,
            f"Convert with --seq-length {SHORTEST_COMPRESSED_MASK}, or {instead}.",
        )
    if job.trainer == "graph" and job.batch_size > 1:
        yield several_packed_rows()


def several_packed_rows() -> Finding:
    return Finding(
        "packing-batch",
        "The graph trainer adds no row offsets to actual_seq_len, so only the first row of a "
        "micro-batch would be right.",
        "Set runner_config.batch_size: 1, full_batch: False and a dataset_strategy, and "
        "accumulate gradients. Or use the PyNative trainer.",
    )
