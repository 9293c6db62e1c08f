"""A held-out split's rows as sequences for a model, with the source of each target."""

from pathlib import Path

import numpy as np

from converters.core.arrays import IntVector
from converters.core.errors import MindshardError
from converters.core.files import PathName
from converters.layouts.stored import counted_labels
from converters.readers.shards import open_shards
from converters.runs.replaying.job_rows import JobRow, is_causal_text, job_row
from converters.sets.locate import find_manifest
from converters.trainers.config import read_training_job


class SplitRows:
    """Our manifest says how to read a row. For another writer's rows, only the job can."""

    def __init__(self, path: PathName, split: str, train_config: PathName | None) -> None:
        place = Path(path).expanduser()
        is_lone_set = place.is_file() and find_manifest(place) is None  # it has no splits
        self.shards = shards = open_shards(path, "train" if is_lone_set else split)
        if not is_causal_text(shards):
            raise MindshardError(
                f"{path}: only rows of text for a causal model have this loss. "
                "Pairs, images and an encoder's rows do not."
            )
        self.job, self.source_names = None, list[str]()
        if shards.output:
            self.source_names = [source.name for source in shards.output.manifest.counts.sources]
        elif train_config is None:
            raise MindshardError(
                f"{path}: has no manifest to say how its rows are read. Pass --train-config."
            )
        else:
            self.job = read_training_job(train_config)

    def __len__(self) -> int:
        return len(self.shards)

    def row(self, number: int) -> tuple[JobRow, IntVector]:
        """With the source of each of its targets."""
        shards = self.shards
        if self.job:
            row = job_row(shards, self.job, number)
            return row, np.zeros(len(row.targets), np.int64)
        stored, layout = shards[number], shards.row_layout
        assert layout and shards.samples is not None
        ids, labels = stored[shards.names["tokens"]], counted_labels(stored, shards.names).ravel()
        inputs, targets = (ids, labels) if layout.labels_shifted else (ids[:-1], labels[1:])
        own = slice(*shards.sample_bounds[number : number + 2])
        entries = shards.samples[own]
        starts = entries["start"].astype(np.int64)
        # A packed sample holds its own last target. In other rows, documents see those before
        # them, and the target at the end of one is the first token of the next.
        places = np.arange(len(targets)) + 1 - layout.overlap
        sources = shards.sample_sources[own][(starts.searchsorted(places, "right") - 1).clip(min=0)]
        bounds = [*(starts if shards.is_packed else starts[:1]).tolist(), len(inputs)]
        row = JobRow(
            inputs.astype(np.int64),
            targets.astype(np.int64),
            np.ones(len(inputs), np.bool_),
            bounds,
            slice(bounds[0], int(starts[-1] + entries["length"][-1])),
        )
        return row, sources
