"""An output folder, which appears or is replaced in one step."""

import ctypes
import errno
import os
import shutil
from pathlib import Path

from converters.core.errors import MindshardError
from converters.core.manifest import MANIFEST, is_manifest
from converters.core.recipe import SPLITS
from converters.mindrecord.discovery import looks_like_shard
from converters.pipeline.publish.destination import Destination
from converters.pipeline.publish.flush import flush_tree

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def exchange(first: Path, second: Path) -> bool:
    """Swap two paths atomically. False where the system or the file system (NFS) cannot."""
    renameat2 = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if renameat2 is None:
        return False
    if renameat2(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE) == 0:
        return True
    code = ctypes.get_errno()
    if code in (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP, errno.EXDEV):
        return False
    raise OSError(code, os.strerror(code), str(second))


class FolderDestination(Destination):
    def __init__(self, output: Path, overwrite: bool) -> None:
        super().__init__(output.resolve(), overwrite)
        self.folder = self.output
        self._aside = self.workspace.folder / "old"
        if Path.cwd().is_relative_to(self.folder) or self.folder.is_mount():
            raise MindshardError(
                f"{self.folder} is a mount point or holds the current folder, so it cannot be put "
                f"in place as a whole. Name a folder inside it, such as {output / 'shards'}."
            )

    def shard_names(self, split: str, count: int) -> list[str]:
        return [f"{split}/part-{number:05}.mindrecord" for number in range(count)]

    def sidecar(self, name: str) -> str:
        return name

    def recover(self) -> None:
        if not self._aside.exists():
            return
        if not self.folder.exists() or not any(self.folder.iterdir()):
            self._aside.rename(self.folder)
        elif is_manifest(self.folder / MANIFEST) or self._resharded():
            self._discard_aside()
        else:
            raise MindshardError(
                f"An interrupted run left the old {self.folder} at {self._aside}, and other files "
                "have taken its place. Move them away to have it restored, or delete it."
            )

    def _discard_aside(self) -> None:
        """Renamed first, so that a half-deleted set is never restored."""
        self.workspace.clear_stage()
        self.workspace.flush_names()
        self._aside.rename(self.workspace.stage)

    def _resharded(self) -> set[str]:
        """`reshard` writes no manifest for a foreign set, but the shards have our names."""
        lists = (self.listed_in_header(split, self.shard_names(split, 1)[0]) for split in SPLITS)
        return set().union(*lists)

    def check(self) -> None:
        if self.folder.exists() and not self.folder.is_dir():
            raise MindshardError(f"{self.folder} is a file. --output names a folder.")
        if self.folder.name in SPLITS and is_manifest(self.folder.parent / MANIFEST):
            raise MindshardError(
                f"{self.folder} would be a split of the set in {self.folder.parent}. "
                "To replace that set, name that folder. Otherwise choose one outside it."
            )
        if self.folder.exists() and any(self.folder.iterdir()):
            self.refuse_unless_replacing(self.folder)
            for name in self._foreign():
                is_in_a_split = name.split("/")[0] in SPLITS or self.folder.name in SPLITS
                if name == MANIFEST or (is_in_a_split and looks_like_shard(name)):
                    raise self._in_the_way(name)

    def _foreign(self) -> list[str]:
        """Files, links and empty folders that are not part of our old set."""
        ours, found = self.listed_in_manifest() or self._resharded(), []
        for path in self.folder.rglob("*"):
            if path.is_symlink() or not path.is_dir() or not any(path.iterdir()):
                found.append(str(path.relative_to(self.folder)))
        ours |= {split for split in SPLITS if (self.folder / split).is_dir()}
        return [name for name in found if name not in ours]

    def _in_the_way(self, name: str) -> MindshardError:
        return MindshardError(
            f"{self.folder / name} was not written by this set, so it will not be deleted, "
            "and it cannot stay beside the new one. Move it, or choose another output."
        )

    def publish(self) -> None:
        stage, replacing = self.workspace.stage, self.folder.exists()
        if replacing:
            linked = self._carry_over()
            shutil.copymode(self.folder, stage)
            if any(self.folder.iterdir()):
                flush_tree(stage, but=linked)
                self.workspace.flush_names()
        self.begin_publishing()
        if replacing and exchange(stage, self.folder):
            return
        if replacing:
            self.folder.rename(self._aside)
        stage.rename(self.folder)
        if replacing:
            self._discard_aside()

    def _carry_over(self) -> list[Path]:
        """Puts the user's own files beside the new set. Returns those that needed no copy."""
        foreign, stage, linked = self._foreign(), self.workspace.stage, []
        for name in foreign:
            old, new = self.folder / name, stage / name
            if new.exists() and not (new.is_dir() and old.is_dir() and not old.is_symlink()):
                raise self._in_the_way(name)
            new.parent.mkdir(parents=True, exist_ok=True)
            if old.is_dir() and not old.is_symlink():
                new.mkdir(exist_ok=True)
                continue
            try:
                os.link(old, new, follow_symlinks=False)
                linked.append(new)
            except OSError:  # a file system without hard links
                shutil.copy2(old, new, follow_symlinks=False)
        # A private folder stays private.
        for part in {part for name in foreign for part in (Path(name), *Path(name).parents)}:
            if (stage / part).is_dir() and not (stage / part).is_symlink():
                shutil.copymode(self.folder / part, stage / part)
        return linked
