"""`doctor --fix`: the finished YAML for a set that exists already."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from converters.checks.doctor.diagnosis import diagnose, name_unknown_columns
from converters.checks.doctor.rows import absent_id
from converters.checks.doctor.survey import Survey, can_survey, row_batches
from converters.core.errors import MindshardError
from converters.core.files import PathName
from converters.core.notices import Notice
from converters.readers.shards import Shards, open_shards
from converters.trainers.config import read_training_job
from converters.trainers.evaluation.settings import Evaluation
from converters.trainers.evaluation.validation import Validation, copy_files
from converters.trainers.findings import Diagnosis, Finding
from converters.trainers.finishing import (
    SplitDescription,
    changes_in,
    evaluation_of,
    finished_yaml,
    is_finished_yaml,
    obstacles,
    with_evaluation_rows,
)
from converters.trainers.job import TrainingJob


def fix(
    path: PathName, config: Path, output: Path, tokenizer: str | None = None
) -> tuple[Diagnosis, list[str] | None]:
    """The finished job's diagnosis, and what was changed. With a fault, nothing is written."""
    if output.exists() and (output.samefile(config) or not is_finished_yaml(output)):
        raise MindshardError(f"{output} is your own file, and is never edited. Name a new one.")
    job, shards = read_training_job(config), open_shards(path)
    if shards.split != "train":
        raise MindshardError("--fix writes the YAML for a train split. Name the whole set.")
    if not shards.output:
        name_unknown_columns(job, shards)
    try:
        held_out = _validation_split(path, job, shards)
    except MindshardError:  # a host that only trains may have only the train split
        if Evaluation.of(job).is_on:
            raise
        held_out = None
    rows = _described(job, shards, held_out)
    if rows is None:
        return diagnose(path, config, "train", tokenizer), None
    if in_the_way := list(obstacles(job, rows.layout, rows.seq_length)):
        return Diagnosis(job.trainer, len(shards), in_the_way), None
    partial = output.with_name(f".{output.name}.partial")
    folder = Path(os.path.abspath(output.parent))
    drafts, finals = ([folder / n for n in copy_files(file.name)] for file in (partial, output))
    try:
        if held_out:
            validation = Validation(_absolute(held_out), len(held_out), drafts[0])
            rows = with_evaluation_rows(job, replace(rows, validation=validation), held_out, drafts)
        partial.write_text(finished_yaml(config, rows), "utf-8")
        result = diagnose(path, partial, "train", tokenizer)
        hides_text = any(finding.code == "pad-in-text" for finding in result.findings)
        if hides_text and not shards.output and can_survey(shards):
            survey = Survey(read_training_job(partial), shards, int(rows.layout.labels_shifted))
            rows = replace(rows, pad=absent_id(shards, survey))
            partial.write_text(finished_yaml(config, rows), "utf-8")
            result = diagnose(path, partial, "train", tokenizer)
        if result.faults:
            return result, None
        if rows.validation:
            rows = replace(rows, validation=replace(rows.validation, copy=finals[0]))
        partial.write_text(text := finished_yaml(config, rows), "utf-8")
        for draft, final in zip(drafts, finals, strict=True):
            if draft.exists():
                final.parent.mkdir(exist_ok=True)
                draft.replace(final)
        partial.replace(output)
        return result, changes_in(text) + _tell(evaluation_of(job, rows).notices, result)
    finally:
        partial.unlink(missing_ok=True)
        shutil.rmtree(drafts[0].parent, ignore_errors=True)


def _tell(notices: list[Notice], result: Diagnosis) -> list[str]:
    """Adds the warnings to `result`, and returns the remarks as lines."""
    warnings = [Finding.of(notice) for notice in notices if notice.severity == "warning"]
    result.findings += [finding for finding in warnings if finding not in result.findings]
    return [str(notice) for notice in notices if notice.severity == "remark"]


def _validation_split(path: PathName, job: TrainingJob, train: Shards) -> Shards | None:
    """Without a manifest, it must have the columns and the shift of the train split."""
    if train.output:
        has_split = "validation" in train.output.manifest.splits
        return open_shards(train.output.path, "validation") if has_split else None
    if not Path(path, "validation").expanduser().is_dir():
        return None
    shards = open_shards(path, "validation")
    name_unknown_columns(job, shards)
    is_alike = shards.schema.columns == train.schema.columns and len(shards)
    return shards if is_alike and shards.layout == train.layout else None


def _absolute(shards: Shards) -> list[Path]:
    return [Path(os.path.abspath(shard)) for shard in shards.paths]


def _described(
    job: TrainingJob, shards: Shards, held_out: Shards | None
) -> SplitDescription | None:
    if shards.output:
        shards.output.require_settings("write its YAML", "seq_length")
        rows = SplitDescription.of(shards.output.manifest, shards.output.folder)
        ids = _stored_ids(shards) | (_stored_ids(held_out) if held_out else set())
        return replace(rows, seed=None, text_ids=ids - {rows.pad})
    is_readable = can_survey(shards) or len(shards.sides) > 1
    if not (len(shards) and is_readable and (layout := shards.row_layout)):
        return None
    tokens = next(iter(shards.sides.values()))["tokens"]
    length = shards[0][tokens].size - (not layout.labels_shifted)
    order = [kind for kind in job.kind.takes if kind in shards.names]
    columns = {shards.names[kind]: kind for kind in order}
    return SplitDescription(layout, columns, length, _absolute(shards), None)


def _stored_ids(shards: Shards) -> set[int]:
    """The padding's id too. Unless that is the set's safe pad id, the text holds it as well."""
    found = set[int]()
    for _, batch in row_batches(shards) if len(shards) else ():
        for side in shards.sides.values():
            found.update(np.unique(batch[side["tokens"]]).tolist())
    return found
