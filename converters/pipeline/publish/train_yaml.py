"""The finished training YAML of a staged set, with the rows that it evaluates on."""

from dataclasses import replace
from pathlib import Path

from converters.core.arrays import BoolVector
from converters.core.manifest import Manifest
from converters.mindrecord.reader import ShardSet
from converters.mindrecord.scan import scan_rows
from converters.pipeline.publish.staged_set import StagedSet
from converters.trainers.config import read_training_job
from converters.trainers.evaluation.validation import Validation
from converters.trainers.finishing import (
    EVALUATION_FILES,
    TRAIN_YAML,
    SplitDescription,
    train_yaml,
    with_evaluation_rows,
)


def stage_train_yaml(
    staged: StagedSet, config: Path, manifest: Manifest, seen: BoolVector | None = None
) -> None:
    """`seen` marks the ids in the text. Without it, `config` is finished for these rows."""
    rows = SplitDescription.of(manifest, staged.destination.folder)
    if seen is None:
        rows = replace(rows, seed=None, pad=None)
    else:
        rows = replace(rows, text_ids=set(seen.nonzero()[0].tolist()))
    if split := manifest.splits.get("validation"):
        place = staged.destination
        shards = [place.folder / name for name in split.shards]
        copy = place.folder / place.sidecar(EVALUATION_FILES[0])
        rows = replace(rows, validation=Validation(shards, split.rows, copy))
        source = ShardSet([*map(place.staged, split.shards)], scan_rows, any_name=True)
        files = map(staged.sidecar_path, EVALUATION_FILES)  # lazily: each makes its folder
        rows = with_evaluation_rows(read_training_job(config), rows, source, files)
    finished, _ = train_yaml(config, rows)
    staged.sidecar_path(TRAIN_YAML).write_text(finished, "utf-8")
