"""The old script's naming: `O`, or `O0`, `O1`, ..., with sidecars `O.manifest.json` and so on.

Such a set cannot be swapped in one step. So the old indexes go first and the new ones come last:
an interrupted swap fails to open, and never mixes old rows with new.
"""

import json
from contextlib import suppress
from pathlib import Path

from converters.core.errors import MindshardError
from converters.core.manifest import MANIFEST, TOKENIZER
from converters.mindrecord.header import ShardError, read_header
from converters.mindrecord.writer import check_name, numbered_names
from converters.pipeline.destination import Destination

# MindFormers searches hidden folders too, so a staged shard must not look like one.
_STAGED = ".new"


class FlatDestination(Destination):
    def __init__(self, output: Path, overwrite: bool, shards: int) -> None:
        if output.is_dir():
            raise MindshardError(f"{output} is a folder. Name a file, such as belle512.mindrecord.")
        check_name(output.name)
        super().__init__(output.parent.resolve() / output.name, overwrite)
        self.folder, self._shards = self.output.parent, shards

    def shard_names(self, split: str, count: int) -> list[str]:
        return numbered_names(self.output.name, count)

    def sidecar(self, name: str) -> str:
        return f"{self.output.name}.{name}"

    def staged(self, name: str) -> Path:
        path = self.workspace.stage / (name + _STAGED)
        path.parent.mkdir(exist_ok=True)
        return path

    def check(self) -> None:
        shards = self.shard_names("train", self._shards)
        self._replaced([*shards, *(f"{name}.db" for name in shards), self.sidecar(MANIFEST)])

    def _replaced(self, new: list[str]) -> list[str]:
        """What must go to make way for `new`. Raises if that is anything but the old set."""
        ours = self.listed_in_manifest() | self._written_by_old_script()
        with suppress(FileNotFoundError):
            ours |= set(json.loads(self._journal.read_bytes()))
        for name in new:
            if name not in ours and (self.folder / name).exists():
                raise MindshardError(
                    f"{self.folder / name} already exists and is not part of an earlier "
                    f"{self.output.name}, so it is not replaced. Move it, or choose another name."
                )
        old = sorted(name for name in ours if (self.folder / name).exists())
        if old:
            self.refuse_unless_replacing(self.folder / old[0])
        return old

    def _written_by_old_script(self) -> set[str]:
        """FileWriter leaves no manifest, but a shard's header lists its set."""
        name, found = self.output.name, set()
        for zeros in range(5):
            with suppress(ShardError):
                listed = read_header(self.folder / (name + "0" * zeros)).shard_addresses
                if listed == numbered_names(name, len(listed)):
                    found |= {*listed, *(f"{shard}.db" for shard in listed)}
        return found

    def publish(self) -> None:
        stage = self.workspace.stage
        new = [str(p.relative_to(stage)).removesuffix(_STAGED) for p in stage.rglob(f"*{_STAGED}")]
        old = self._replaced(new)
        pending = self._journal.with_suffix(".tmp")
        pending.write_text(json.dumps(old + new))
        pending.replace(self._journal)
        for name in sorted(old, key=lambda name: not name.endswith(".db")):
            (self.folder / name).unlink()
        (self.folder / self.sidecar(TOKENIZER)).mkdir(exist_ok=True)
        for name in sorted(new, key=lambda name: (name.endswith(".db"), name)):
            self.staged(name).rename(self.folder / name)
