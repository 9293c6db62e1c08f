"""A set while it is being staged: its files with their hashes, and at last its manifest."""

import shutil
from dataclasses import replace
from pathlib import Path

from converters.core.arrays import BoolVector
from converters.core.files.hashing import sha256_of
from converters.core.manifest import MANIFEST, FileHash, Manifest
from converters.mindrecord.reader import ShardSet
from converters.mindrecord.scan import scan_rows
from converters.pipeline.publish.destination import Destination, with_indexes
from converters.trainers.config import read_training_job
from converters.trainers.evaluation.validation import Validation
from converters.trainers.finishing import (
    EVALUATION_FILES,
    TRAIN_YAML,
    SplitDescription,
    train_yaml,
    with_evaluation_rows,
)
from converters.trainers.stanzas import trainer_yamls


class StagedSet:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._files: dict[str, FileHash] = {}

    @property
    def files(self) -> dict[str, FileHash]:
        return dict(sorted(self._files.items()))

    def shard_paths(self, names: list[str]) -> dict[str, tuple[Path, Path]]:
        """For each shard's own name, where to write its data file and its index."""
        staged = self._destination.staged
        return {Path(name).name: (staged(name), staged(f"{name}.db")) for name in names}

    def record_shards(self, names: list[str], hashes: dict[Path, str]) -> None:
        for name in with_indexes(names):
            path = self._destination.staged(name)
            self._files[name] = FileHash(path.stat().st_size, hashes[path])

    def sidecar_path(self, name: str) -> Path:
        return self._destination.staged(self._destination.sidecar(name))

    def record_sidecar(self, name: str) -> FileHash:
        path = self.sidecar_path(name)
        recorded = FileHash(path.stat().st_size, sha256_of(path))
        self._files[self._destination.sidecar(name)] = recorded
        return recorded

    def copy_sidecar(self, original: Path, name: str) -> FileHash:
        shutil.copyfile(original, self.sidecar_path(name))
        return self.record_sidecar(name)

    def add_train_yaml(
        self, config: Path, manifest: Manifest, seen: BoolVector | None = None
    ) -> None:
        """`seen` marks the ids in the text. Without it, `config` is finished for these rows."""
        rows = SplitDescription.of(manifest, self._destination.folder)
        if seen is None:
            rows = replace(rows, seed=None, pad=None)
        else:
            rows = replace(rows, text_ids=set(seen.nonzero()[0].tolist()))
        if split := manifest.splits.get("validation"):
            place = self._destination
            shards = [place.folder / name for name in split.shards]
            copy = place.folder / place.sidecar(EVALUATION_FILES[0])
            rows = replace(rows, validation=Validation(shards, split.rows, copy))
            source = ShardSet([*map(place.staged, split.shards)], scan_rows, any_name=True)
            files = map(self.sidecar_path, EVALUATION_FILES)  # lazily: each makes its folder
            rows = with_evaluation_rows(read_training_job(config), rows, source, files)
        finished, _ = train_yaml(config, rows)
        self.sidecar_path(TRAIN_YAML).write_text(finished, "utf-8")

    def finish(self, manifest: Manifest, text: bytes, holds_zero: bool) -> None:
        """`text` is the manifest as it is to be stored. `holds_zero` if any sample has id 0."""
        for name, stanza in trainer_yamls(manifest, self._destination.folder, holds_zero).items():
            self.sidecar_path(name).write_text(stanza, "utf-8")
        self.sidecar_path(MANIFEST).write_bytes(text)
