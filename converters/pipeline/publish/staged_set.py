"""A set while it is being staged: its files with their hashes, and at last its manifest."""

import shutil
from pathlib import Path

from converters.core.files.hashing import sha256_of
from converters.core.manifest import MANIFEST, FileHash, Manifest
from converters.pipeline.publish.destination import Destination, with_indexes
from converters.trainers.stanzas import trainer_yamls


class StagedSet:
    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        self._files: dict[str, FileHash] = {}

    @property
    def files(self) -> dict[str, FileHash]:
        return dict(sorted(self._files.items()))

    def shard_paths(self, names: list[str]) -> dict[str, tuple[Path, Path]]:
        """For each shard's own name, where to write its data file and its index."""
        staged = self.destination.staged
        return {Path(name).name: (staged(name), staged(f"{name}.db")) for name in names}

    def record_shards(self, names: list[str], hashes: dict[Path, str]) -> None:
        for name in with_indexes(names):
            path = self.destination.staged(name)
            self._files[name] = FileHash(path.stat().st_size, hashes[path])

    def sidecar_path(self, name: str) -> Path:
        return self.destination.staged(self.destination.sidecar(name))

    def record_sidecar(self, name: str) -> FileHash:
        path = self.sidecar_path(name)
        recorded = FileHash(path.stat().st_size, sha256_of(path))
        self._files[self.destination.sidecar(name)] = recorded
        return recorded

    def copy_sidecar(self, original: Path, name: str) -> FileHash:
        shutil.copyfile(original, self.sidecar_path(name))
        return self.record_sidecar(name)

    def finish(self, manifest: Manifest, text: bytes, holds_zero: bool) -> None:
        """`text` is the manifest as it is to be stored. `holds_zero` if any sample has id 0."""
        for name, stanza in trainer_yamls(manifest, self.destination.folder, holds_zero).items():
            self.sidecar_path(name).write_text(stanza, "utf-8")
        self.sidecar_path(MANIFEST).write_bytes(text)
