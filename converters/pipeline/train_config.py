"""`--train-config`: what a training job decides about a conversion."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from converters.core.errors import MindshardError
from converters.core.notices import Notice, Notices, warning
from converters.core.recipe import Recipe
from converters.encoding.vocabularies.tokenizer import Tokenizer
from converters.layouts.registry import layout_of
from converters.layouts.targets import load_target
from converters.pipeline.plan.planner import Plan
from converters.pipeline.publish.destination import Destination
from converters.trainers.config import read_training_job
from converters.trainers.evaluation.checks import check_evaluation
from converters.trainers.evaluation.validation import Validation
from converters.trainers.finishing import (
    TRAIN_YAML,
    SplitDescription,
    evaluation_of,
    require_split,
    target_for,
    train_yaml,
)
from converters.trainers.job import TrainingJob
from converters.trainers.rules import (
    ZERO_HIDDEN,
    check_batch,
    check_left_padding,
    check_model,
    check_model_is_known,
    packing_obstacles,
)
from converters.trainers.tokenizer_match import check_tokenizer

_NOT_PACKED = warning(
    "job_no_longer_packs",
    "This job packed its samples, and now gets one a row. {problem}",
    "{fix} To accept one a row: --target {target}",
    manual="Make the printed change, or pass the printed `--target`.",
)
_OWN_EVALUATION = warning(
    "own_evaluation_set",
    "The job's own evaluation set will not do. {problem}",
    "{fix}",
    manual="Make the printed change, and run `doctor`.",
)


def recipe_keys_of(path: Path, given: dict[str, Any], notices: Notices) -> dict[str, Any]:
    """Target, length and seed. Those in `given` win, if the job can take them."""
    job = read_training_job(path)
    for finding in check_model(job):
        raise MindshardError(f"{path}: {finding.problem} {finding.fix}")
    length = given.get("seq_length") or job.seq_length
    if not isinstance(length, int):
        raise MindshardError(f"{path}: gives the model no seq_length. Pass --seq-length.")
    target = given.get("target") or target_for(job, length)
    train_yaml(path, replace(_trial_rows(target, length), text_ids=()))  # to fail before any work
    if job.packs and "target" not in given:
        for finding in packing_obstacles(job, length):
            notices.add(_NOT_PACKED.filled(problem=finding.problem, fix=finding.fix, target=target))
    return {"target": target, "seq_length": length, "seed": given.get("seed", job.seed)}


def _trial_rows(target: str, seq_length: int) -> SplitDescription:
    loaded, shards = load_target(target), [Path("a.mindrecord")]
    return SplitDescription(layout_of(loaded), loaded.columns, seq_length, shards, None, 0, 0)


def finished_job(config: Path, recipe: Recipe) -> TrainingJob:
    """As train.yaml will have it, but for the names of its files."""
    rows = replace(_trial_rows(recipe.target, recipe.seq_length), seed=recipe.seed)
    return train_yaml(config, rows)[1]


def refuse_to_replace(config: Path, destination: Destination) -> None:
    finished = destination.folder / destination.sidecar(TRAIN_YAML)
    replaced = {finished, *(destination.folder / name for name in destination.listed_in_manifest())}
    if config.resolve() in replaced:
        raise MindshardError(
            f"{config} would be replaced with the old set, and your file is never edited. "
            "Copy it to another folder, and name the copy."
        )


def warnings_on_job(
    config: Path,
    target: str,
    plan: Plan,
    tokenizer: Tokenizer | None,
    is_whole: bool,
    destination: Destination | None,
) -> Iterator[Notice]:
    """Raises if the job cannot take these rows at all."""
    job = read_training_job(config)
    rows, seen = plan.settings.rows, set(np.flatnonzero(plan.samples.seen_ids).tolist())
    highest = max(seen, default=0)
    if (size := job.model.id_count) and highest >= size:
        raise MindshardError(
            f"{config}: its model has {size:,} ids, but the rows hold id {highest:,}. "
            "Name that model's own tokenizer."
        )
    yield from check_model_is_known(job)
    if tokenizer:
        yield from check_tokenizer(job, tokenizer)
    trial = replace(
        _trial_rows(target, rows.seq_length), pads_left=rows.pads_randomly, text_ids=seen
    )
    if held_out := plan.splits.get("validation"):
        shards = trial.shards
        if destination:  # the YAML may already name the split that is about to be written
            shards = [destination.folder / n for n in destination.shard_names("validation", 1)]
        trial = replace(trial, validation=Validation(shards, len(held_out), Path()))
    _, finished = train_yaml(config, trial)
    if finished.may_hide_zero and finished.hides_pad and 0 in seen:
        yield ZERO_HIDDEN
    if rows.pads_randomly:
        yield from check_left_padding(finished)
    if is_whole:
        require_split("train", plan.splits)
        yield from check_batch(job, len(plan.splits["train"]))
        evaluation = evaluation_of(job, trial)
        yield from evaluation.notices
        for finding in check_evaluation(finished).findings if evaluation.keeps_own_set else ():
            if finding.code != "workers":  # the job may run on another host
                yield _OWN_EVALUATION.filled(problem=finding.problem, fix=finding.fix)
