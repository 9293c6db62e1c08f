"""`doctor --fix`: the finished YAML for a set that exists already."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from converters.checks.doctor.diagnosis import diagnose, name_unknown_columns
from converters.checks.doctor.rows import absent_id
from converters.checks.doctor.survey import Survey, can_survey, row_batches
from converters.core.errors import MindshardError
from converters.readers.shards import Shards, open_shards
from converters.sets.locate import PathName
from converters.trainers.config import read_training_job
from converters.trainers.findings import Diagnosis
from converters.trainers.finishing import (
    SplitDescription,
    changes_in,
    finished_yaml,
    is_finished_yaml,
    obstacles,
)
from converters.trainers.job import TrainingJob


def fix(
    path: PathName, config: Path, output: Path, tokenizer: str | None = None
) -> tuple[Diagnosis, list[str] | None]:
    """The finished job's diagnosis, and what was changed. With a fault, nothing is written."""
    if output.exists() and (output.samefile(config) or not is_finished_yaml(output)):
        raise MindshardError(f"{output} is your own file, and is never edited. Name a new one.")
    job, shards = read_training_job(config), open_shards(path)
    rows = _described(job, shards)
    if rows is None:
        return diagnose(path, config, "train", tokenizer), None
    if in_the_way := list(obstacles(job, rows.layout, rows.seq_length)):
        return Diagnosis(job.trainer, len(shards), in_the_way), None
    partial = output.with_name(f".{output.name}.partial")
    try:
        partial.write_text(text := finished_yaml(config, rows), "utf-8")
        result = diagnose(path, partial, "train", tokenizer)
        hides_text = any(finding.code == "pad-in-text" for finding in result.findings)
        if hides_text and not shards.output and can_survey(shards):
            survey = Survey(read_training_job(partial), shards, int(rows.layout.labels_shifted))
            rows = replace(rows, pad=absent_id(shards, survey))
            partial.write_text(text := finished_yaml(config, rows), "utf-8")
            result = diagnose(path, partial, "train", tokenizer)
        if result.faults:
            return result, None
        partial.replace(output)
        return result, changes_in(text)
    finally:
        partial.unlink(missing_ok=True)


def _described(job: TrainingJob, shards: Shards) -> SplitDescription | None:
    if shards.split != "train":
        raise MindshardError("--fix writes the YAML for a train split. Name the whole set.")
    if shards.output:
        shards.output.require_settings("write its YAML", "seq_length")
        rows = SplitDescription.of(shards.output.manifest, shards.output.folder)
        return replace(rows, seed=None, text_ids=_stored_ids(shards) - {rows.pad})
    name_unknown_columns(job, shards)
    is_readable = can_survey(shards) or len(shards.sides) > 1
    if not (len(shards) and is_readable and (layout := shards.row_layout)):
        return None
    tokens = next(iter(shards.sides.values()))["tokens"]
    length = shards[0][tokens].size - (not layout.labels_shifted)
    order = [kind for kind in job.kind.takes if kind in shards.names]
    paths = [Path(os.path.abspath(shard)) for shard in shards.paths]
    return SplitDescription(layout, {shards.names[k]: k for k in order}, length, paths, None)


def _stored_ids(shards: Shards) -> set[int]:
    """The padding's id too. Unless that is the set's safe pad id, the text holds it as well."""
    found = set[int]()
    for _, batch in row_batches(shards) if len(shards) else ():
        for side in shards.sides.values():
            found.update(np.unique(batch[side["tokens"]]).tolist())
    return found
