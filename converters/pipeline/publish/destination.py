"""Where a set goes, and how it takes the place of an older one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from converters.core.errors import MindshardError
from converters.core.manifest import MANIFEST, REJECTS, is_inside, is_manifest
from converters.layouts.targets import load_target
from converters.mindrecord.header import ShardError, read_header
from converters.pipeline.executors.base import WorkerLost
from converters.pipeline.publish.workspace import Workspace
from converters.sets.manifests import read_output

# After bad input, this many finished chunks are worth keeping for the corrected run.
_CHUNKS_WORTH_KEEPING = 16


def with_indexes(shards: list[str]) -> list[str]:
    return [*shards, *(f"{name}.db" for name in shards)]


class Destination(ABC):
    """Files are named as they will lie in `folder`, and written to `staged(name)` until then."""

    folder: Path
    staged_suffix = ""

    def __init__(self, output: Path, overwrite: bool) -> None:
        self.output, self._overwrite = output, overwrite
        self.workspace = Workspace(output)
        # Lets a run that died after publishing a new output be repeated, without --overwrite.
        self._unfinished = self.workspace.folder / "unfinished"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the output for one run, refusing at once if it may not be written."""
        workspace, keep = self.workspace, True
        workspace.lock()
        try:
            self.recover()
            self.check()
            workspace.prepare()
            yield
            keep = False
        except BaseException as error:
            self.recover()
            bad_input = isinstance(error, MindshardError) and not isinstance(error, WorkerLost)
            chunks = len(list(workspace.spool.glob("*.chunk")))
            enough = _CHUNKS_WORTH_KEEPING if bad_input else 1
            keep = self._unfinished.exists() or chunks >= enough
            raise
        finally:
            workspace.release(keep)

    def refuse_unless_replacing(self, existing: Path) -> None:
        if not (self._overwrite or self._unfinished.exists()):
            raise MindshardError(
                f"{existing} already exists. Pass --overwrite to replace it, or use another name."
            )

    def begin_publishing(self) -> None:
        if not self._overwrite:
            self._unfinished.touch()

    def listed_in_manifest(self) -> set[str]:
        """The files of the set that is there now, if we wrote it."""
        path = self.folder / self.sidecar(MANIFEST)
        if not is_manifest(path):
            return set()
        try:
            manifest = read_output(path).manifest
        except MindshardError as error:
            raise MindshardError(f"{error} Remove the old output yourself.") from error
        if self.sidecar(REJECTS) not in manifest.files:  # copied here: it lists another set
            return set()
        from converters.trainers.finishing import EVALUATION_FILES, TRAIN_YAML, is_finished_yaml

        unlisted = [MANIFEST, *EVALUATION_FILES]
        if is_finished_yaml(self.folder / self.sidecar(TRAIN_YAML)):
            unlisted.append(TRAIN_YAML)
        with suppress(MindshardError):  # a target that this version does not know
            unlisted += load_target(manifest.recipe.target).trainers
        return {*filter(is_inside, manifest.files), *map(self.sidecar, unlisted)}

    def listed_in_header(self, split: str, first_shard: str) -> list[str]:
        """The shards and indexes of a set with no manifest, if they are named as ours would be."""
        with suppress(ShardError):
            listed = read_header(self.folder / first_shard).shard_addresses
            names = self.shard_names(split, len(listed))
            if listed == [Path(name).name for name in names]:
                return with_indexes(names)
        return []

    def staged(self, name: str) -> Path:
        path = self.workspace.stage / (name + self.staged_suffix)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def recover(self) -> None:  # noqa: B027
        """Undo or finish what an interrupted publication left half done."""

    @abstractmethod
    def check(self) -> None: ...

    @abstractmethod
    def shard_names(self, split: str, count: int) -> list[str]: ...

    @abstractmethod
    def sidecar(self, name: str) -> str: ...

    @abstractmethod
    def publish(self) -> None: ...
