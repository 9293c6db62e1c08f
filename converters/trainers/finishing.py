"""A user's training YAML, finished for a set: only what the rows decide is changed."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from converters.core.arrays import IGNORE
from converters.core.errors import MindshardError
from converters.core.files.typed_yaml import parse_own_yaml
from converters.core.manifest import Manifest
from converters.layouts.base import Layout
from converters.layouts.columns import COLUMNS
from converters.layouts.registry import LAYOUTS
from converters.layouts.targets import ALIGNED, PACKED, PAIRED, SHIFTED, trainers_of
from converters.mindrecord.reader import ShardSet
from converters.trainers.config import read_training_job, training_job
from converters.trainers.edits import REMOVED, SameAs, YamlEdit
from converters.trainers.evaluation.validation import EvaluationRows, Validation, copy_files
from converters.trainers.evaluation.wiring import Wiring, needs_copy, wiring
from converters.trainers.findings import Finding, Findings
from converters.trainers.job import TrainingJob
from converters.trainers.kinds import DPO_WEIGHTS, SHORTEST_COMPRESSED_MASK
from converters.trainers.rules import (
    check_model,
    check_settings,
    packing_obstacles,
    wanted_strategy,
)
from converters.trainers.stanzas import dataset_dir

TRAIN_YAML = "train.yaml"
EVALUATION_FILES = copy_files(TRAIN_YAML)
_HEADER = "# Finished by mindshard. It changed:"


@dataclass(frozen=True)
class SplitDescription:
    """What a trainer must know of one split."""

    layout: Layout
    columns: dict[str, str]  # name -> kind
    seq_length: int
    shards: list[Path]
    named_by: Path | None  # a folder or a shard from which the graph trainer finds just these
    pad: int | None = None  # one that no text holds
    seed: int | None = None
    pads_left: bool = False
    text_ids: Container[int] | None = None  # if they are known
    validation: Validation | None = None

    @classmethod
    def of(cls, manifest: Manifest, folder: Path, split: str = "train") -> "SplitDescription":
        require_split(split, manifest.splits)
        names, conventions = manifest.splits[split].shards, manifest.conventions
        return cls(
            LAYOUTS[conventions.layout],
            conventions.columns,
            manifest.recipe.seq_length,
            [folder / name for name in names],
            dataset_dir(folder, names),
            pad=manifest.special_ids.safe_pad,
            seed=manifest.recipe.seed,
            pads_left=manifest.recipe.padding == "random",
        )


def require_split(split: str, splits: Container[str]) -> None:
    if split not in splits:
        raise MindshardError(f"There is no {split} split for the training YAML to read.")


def target_for(job: TrainingJob, seq_length: int | None) -> str:
    if job.compares:
        return PAIRED
    if job.packs and not any(packing_obstacles(job, seq_length)):
        return PACKED
    return ALIGNED if job.shifts_given_labels else SHIFTED


def obstacles(job: TrainingJob, layout: Layout, seq_length: int) -> Findings:
    """Why no change to the data's settings can make this job take such rows."""
    yield from check_model(job)
    convert = f"Convert with --target {target_for(job, seq_length)}."
    trainers = trainers_of(layout.name)
    if job.compares and not job.forward.shifts:
        problem = "This model does not shift its labels, and pairs are stored unshifted."
        yield Finding("no-shift", problem, "Use a model of the Llama class for DPO.")
    elif job.compares and "dpo" not in trainers:
        yield Finding("pairs", "This is a DPO job, and these rows are not pairs.", convert)
    elif "dpo" in trainers and not job.compares:
        fix = f"{convert} For DPO in MindFormers 1.5, set rl_config: {{rl_type: dpo}} on the model."
        yield Finding("pairs", "These rows are preference pairs, and this is no DPO job.", fix)
    elif "encoder-decoder" in trainers:
        yield Finding("label-shift", "MindFormers has no encoder-decoder model.", convert)
    elif layout.is_packed:
        yield from packing_obstacles(job, seq_length)
    elif layout.labels_shifted and job.shifts_given_labels and not job.can_skip_shift:
        yield Finding("double-shift", f"{job.model.type} always shifts its labels.", convert)
    elif not layout.labels_shifted and not job.forward.shifts:
        yield Finding("no-shift", "This model does not shift its labels.", convert)


def finished_yaml(path: Path, rows: SplitDescription) -> str:
    from converters.trainers.round_trip import edited_yaml  # ruamel is slow to import

    job = read_training_job(path)
    for finding in obstacles(job, rows.layout, rows.seq_length):
        raise MindshardError(f"{path}: {finding.problem} {finding.fix}")
    evaluation = evaluation_of(job, rows)
    edits = [*_data_edits(job, rows), *_model_edits(job, rows), *evaluation.edits]
    text, made = edited_yaml(path, edits)
    if text.startswith(_HEADER):
        text = text.partition("\n\n")[2]
    changes = [*(made or ["nothing"]), *filter(None, [evaluation.meaning, evaluation.why_off])]
    lines = [f"#   {line.encode('unicode_escape').decode()}" for line in changes]
    return "\n".join([_HEADER, *lines, "", text])


def evaluation_of(job: TrainingJob, rows: SplitDescription) -> Wiring:
    return wiring(job, rows.validation, [*_taken(job, rows)], is_finished_yaml(job.path))


def with_evaluation_rows(
    job: TrainingJob, rows: SplitDescription, source: ShardSet, files: Iterable[Path]
) -> SplitDescription:
    """If the job needs a copy of `source`, its validation split, writes that and its index."""
    if not (rows.validation and needs_copy(job) and evaluation_of(job, rows).meaning):
        return rows
    path, index = files
    path.parent.mkdir(exist_ok=True)
    count, uncounted = evaluation_rows(job, rows, source).write(path, index)
    return replace(rows, validation=replace(rows.validation, rows=count, uncounted=uncounted))


def evaluation_rows(job: TrainingJob, rows: SplitDescription, source: ShardSet) -> EvaluationRows:
    names = {kind: name for name, kind in _taken(job, rows).items()}
    return EvaluationRows(source, names, rows.layout.labels_shifted, rows.seq_length)


def train_yaml(path: Path, rows: SplitDescription) -> tuple[str, TrainingJob]:
    """The finished YAML and its job, unless that still has a fault that the rows do not decide."""
    text = finished_yaml(path, rows)
    job = training_job(parse_own_yaml(text), path)
    for finding in check_settings(job):
        if finding.severity == "fault":
            raise MindshardError(f"{path}: {finding.problem} {finding.fix}")
    return text, job


def is_finished_yaml(path: Path) -> bool:
    """Whether we wrote it. A user's own file may have the same name."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.readline(len(_HEADER)) == _HEADER.encode()


def changes_in(text: str) -> list[str]:
    return [line.removeprefix("#") for line in text.partition("\n\n")[0].splitlines()[1:]]


def _taken(job: TrainingJob, rows: SplitDescription) -> dict[str, str]:
    return {name: kind for name, kind in rows.columns.items() if kind in job.kind.takes}


def _data_edits(job: TrainingJob, rows: SplitDescription) -> Iterator[YamlEdit]:
    taken = _taken(job, rows)
    columns, arguments = [*taken], [COLUMNS[kind].argument for kind in taken.values()]
    dataset = job.dataset_keys
    loader: dict[str, Any] = {"type": "MindDataset"}
    files: dict[str, Any] = {"dataset_files": [*map(str, rows.shards)]}
    kept: dict[str, Any] = {"shuffle": job.shuffles}
    if job.loader.type == "MindDataset" and job.row_limit:
        kept["num_samples"] = job.row_limit
    if job.trainer == "pynative":
        if columns != arguments or any(p.suffix != ".mindrecord" for p in rows.shards):
            raise MindshardError(
                "The PyNative trainer finds only shards that end in .mindrecord, and cannot rename "
                f"columns. Convert into a folder, with --target {SHIFTED}."
            )
        loader |= files | {"column_names": columns}
        yield YamlEdit((*dataset, "dataloader"), loader | kept)
        if job.dataset.balance_enabled:
            yield YamlEdit((*dataset, "balance_enabled"), False)
        if rows.seed is not None:
            yield YamlEdit(("training", "seed"), rows.seed, with_aliases=True)
        return

    loader |= {"dataset_dir": str(rows.named_by)} if rows.named_by else files
    yield YamlEdit((*dataset, "data_loader"), loader | kept)
    yield YamlEdit((*dataset, "input_columns"), columns)
    yield YamlEdit((*dataset, "construct_args_key"), arguments)
    yield YamlEdit((*dataset, "output_columns"), columns if job.compares else REMOVED)
    if job.dataset.drop_remainder is None:
        yield YamlEdit((*dataset, "drop_remainder"), True)
    for switch in ("eod_reset", "dynamic_batch"):
        if getattr(job.dataset, switch):
            yield YamlEdit((*dataset, switch), False)
    yield YamlEdit(("train_dataset_task", "type"), job.kind.dataset_class)
    seed = job.seed if rows.seed is None else rows.seed
    yield YamlEdit(("seed",), seed, with_aliases=True)
    if job.dataset.seed is not None:  # which the trainer replaces with that one
        yield YamlEdit((*dataset, "seed"), seed)
    yield from _strategy_edits(job, rows, taken)


def _strategy_edits(
    job: TrainingJob, rows: SplitDescription, taken: dict[str, str]
) -> Iterator[YamlEdit]:
    ranks = job.ranks
    must_split = not ranks.full_batch or (
        "sample_ends" in taken.values() and ranks.data_parallel > 1
    )
    if not (ranks.strategy or (ranks.are_split_by_strategy and must_split)):
        return
    first: Any = SameAs(("parallel_config", "data_parallel")) if ranks.names_size else 1
    old = dict(zip(job.delivered, ranks.strategy or [], strict=False))
    strategy = []
    for name, usual in zip(taken, wanted_strategy(job, [*taken.values()]), strict=True):
        # The user may also split a column along its length.
        rest = old[name][1:] if len(old.get(name, ())) == len(usual) else usual[1:]
        strategy.append([first, *rest])
    yield YamlEdit(("parallel", "dataset_strategy"), strategy)
    yield YamlEdit(("parallel", "full_batch"), False)


def _model_edits(job: TrainingJob, rows: SplitDescription) -> Iterator[YamlEdit]:
    model, keys, layout = job.model, job.model_keys, rows.layout
    yield YamlEdit((*keys, "seq_length"), rows.seq_length, with_aliases=True)
    if rows.pad is not None:
        keeps_pad = _has_safe_pad(job, rows)
        yield YamlEdit((*keys, "pad_token_id"), model.pad_token_id if keeps_pad else rows.pad)
    if model.ignore_token_id != IGNORE:
        yield YamlEdit((*keys, "ignore_token_id"), IGNORE)
    if job.compares:
        for key, value in (DPO_WEIGHTS | model.rl_config | {"rl_type": "dpo"}).items():
            yield YamlEdit((*keys, "rl_config", key), value)
        yield YamlEdit((*keys, "dataset_config", "use_data_packing"), False)
    if (job.can_skip_shift or job.compares) and model.input_sliced_sig != layout.labels_shifted:
        yield YamlEdit((*keys, "input_sliced_sig"), layout.labels_shifted)
    if job.acts_on("eod_reset"):  # it would need a column of its own converter
        yield YamlEdit((*keys, "eod_reset"), False)
    if job.acts_on("use_attn_mask_compression") and rows.seq_length < SHORTEST_COMPRESSED_MASK:
        yield YamlEdit((*keys, "use_attn_mask_compression"), False)
    has_ends = "sample_ends" in rows.columns.values()
    if model.use_eod_attn_mask_compression != has_ends:
        yield YamlEdit((*keys, "use_eod_attn_mask_compression"), has_ends)
    if has_ends:
        yield YamlEdit((*keys, "use_flash_attention"), True)
        if model.attention_dropout:  # MindFormers would, with only a line in its log
            yield YamlEdit((*keys, "attention_dropout"), 0.0)
    elif job.can_compress_mask(rows.seq_length, rows.pads_left):
        holds_zero = 0 in (rows.text_ids or ())
        if job.needs_compressed_mask or (job.may_hide_zero and holds_zero):
            yield YamlEdit((*keys, "use_attn_mask_compression"), True)


def _has_safe_pad(job: TrainingJob, rows: SplitDescription) -> bool:
    """Whether the job's own pad id will do. Its evaluation set may be padded with that."""
    is_padding_harmless = not rows.pads_left and (job.compares or "labels" in rows.columns.values())
    is_absent = rows.text_ids is not None and job.model.pad_token_id not in rows.text_ids
    return "pad_token_id" in job.model_settings and is_absent and is_padding_harmless
