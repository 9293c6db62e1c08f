"""The old script's naming: `O`, or `O0`, `O1`, ..., with sidecars `O.manifest.json` and so on.

Such a set cannot be swapped in one step. So the old indexes go first and the new ones come last:
an interrupted swap fails to open, and never mixes old rows with new. The next run finishes it.
"""

import json
import os
import shutil
from contextlib import suppress
from itertools import product
from pathlib import Path

from converters.core.errors import MindshardError
from converters.core.manifest import MANIFEST, REJECTS, TOKENIZER
from converters.core.recipe import SPLITS
from converters.mindrecord.writer import check_name, numbered_names
from converters.pipeline.publish.destination import Destination, with_indexes
from converters.pipeline.publish.flush import flush, flush_tree

# MindFormers searches hidden folders too, so a staged shard must not look like one.
_STAGED = ".new"
_TO_DELETE = "old.json"


class FlatDestination(Destination):
    staged_suffix = _STAGED

    def __init__(self, output: Path, overwrite: bool, shards: int) -> None:
        if output.is_dir():
            raise MindshardError(f"{output} is a folder. Name a file, such as belle512.mindrecord.")
        check_name(output.name)
        super().__init__(output.parent.resolve() / output.name, overwrite)
        self.folder, self._shards = self.output.parent, shards
        self._ready = self.workspace.folder / "ready"  # the stage, once it is whole

    def shard_names(self, split: str, count: int) -> list[str]:
        # Held-out shards do not end like training data, so no trainer picks them up by name.
        return numbered_names(self.output.name if split == "train" else self.sidecar(split), count)

    def sidecar(self, name: str) -> str:
        return f"{self.output.name}.{name}"

    def check(self) -> None:
        shards = with_indexes(self.shard_names("train", self._shards))
        self._replaced([*shards, *map(self.sidecar, [MANIFEST, REJECTS])])

    def _replaced(self, new: list[str]) -> list[str]:
        """What must go to make way for `new`. Raises if that is anything but the old set."""
        ours = self.listed_in_manifest() | self._written_by_old_script()
        for name in new:
            if name not in ours and os.path.lexists(self.folder / name):
                raise MindshardError(
                    f"{self.folder / name} already exists and is not part of an earlier "
                    f"{self.output.name}, so it is not replaced. Move it, or choose another name."
                )
        old = sorted(name for name in ours if os.path.lexists(self.folder / name))
        if old:
            self.refuse_unless_replacing(self.folder / old[0])
        return old

    def _written_by_old_script(self) -> set[str]:
        """FileWriter leaves no manifest, but a shard's header lists its set."""
        return {
            name
            for split, zeros in product(SPLITS, range(5))
            for name in self.listed_in_header(split, self.shard_names(split, 1)[0] + "0" * zeros)
        }

    def publish(self) -> None:
        stage = self.workspace.stage
        old = self._replaced(_staged_names(stage))
        changed = {name: (self.folder / name).lstat().st_mtime_ns for name in old}
        if old:
            (stage / _TO_DELETE).write_text(json.dumps(changed))
            flush_tree(stage)
        self.begin_publishing()
        stage.rename(self._ready)
        self.recover()

    def recover(self) -> None:
        """Swap in a set that is ready. Every step may be repeated."""
        if not self._ready.exists():
            return
        to_delete = self._ready / _TO_DELETE
        if replacing := to_delete.exists():
            self.workspace.flush_names()
            self._delete(json.loads(to_delete.read_bytes()))
            flush(*self._folders())
            to_delete.unlink()
        for name in sorted(_staged_names(self._ready), key=lambda n: (n.endswith(".db"), n)):
            path = self.folder / name
            if os.path.lexists(path):
                raise MindshardError(
                    f"{path} was written after a run was interrupted, and is in the way of that "
                    f"run's set. Move it, or delete {self.workspace.folder}."
                )
            path.parent.mkdir(parents=True, exist_ok=True)
            (self._ready / (name + _STAGED)).rename(path)
        if replacing:
            flush(*self._folders())
        shutil.rmtree(self._ready)

    def _folders(self) -> list[Path]:
        return list(filter(Path.is_dir, [self.folder / self.sidecar(TOKENIZER), self.folder]))

    def _delete(self, changed: dict[str, int]) -> None:
        for name in sorted(changed, key=lambda name: not name.endswith(".db")):
            with suppress(FileNotFoundError):
                if (self.folder / name).lstat().st_mtime_ns == changed[name]:
                    (self.folder / name).unlink()
        for inner in sorted({Path(name).parent for name in changed} - {Path()}, reverse=True):
            with suppress(OSError):  # absent, or it holds something else too
                (self.folder / inner).rmdir()


def _staged_names(folder: Path) -> list[str]:
    files = (path for path in folder.rglob(f"*{_STAGED}") if path.is_file())
    return [str(path.relative_to(folder)).removesuffix(_STAGED) for path in files]
