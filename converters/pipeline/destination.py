"""Where a set goes, and how it takes the place of an older one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from converters.core.data_files import declared_names
from converters.core.errors import MindshardError
from converters.core.manifest import MANIFEST, is_manifest, read_output
from converters.core.target import load_target
from converters.pipeline.workspace import Workspace

# After bad input, this many finished chunks are worth keeping for the corrected run.
_CHUNKS_WORTH_KEEPING = 16


class Destination(ABC):
    """Files are named as they will lie in `folder`, and written to `staged(name)` until then."""

    folder: Path

    def __init__(self, output: Path, overwrite: bool) -> None:
        self.output, self._overwrite = output, overwrite
        self.workspace = Workspace(output)
        # Exists from the first change to the output until the run ends.
        self._journal = self.workspace.folder / "publishing.json"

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
        except BaseException:
            self.recover()
            chunks = len(list(workspace.spool.glob("*.chunk")))
            keep = self._journal.exists() or chunks >= _CHUNKS_WORTH_KEEPING
            raise
        finally:
            workspace.release(keep)

    def refuse_unless_replacing(self, existing: Path) -> None:
        if not (self._overwrite or self._journal.exists()):
            raise MindshardError(
                f"{existing} already exists. Pass --overwrite to replace it, or use another name."
            )

    def listed_in_manifest(self) -> set[str]:
        """The files of the set that is there now, if we wrote it."""
        path = self.folder / self.sidecar(MANIFEST)
        if not is_manifest(path):
            return set()
        try:
            files = read_output(path).manifest.files
        except MindshardError as error:
            raise MindshardError(f"{error} Remove the old output yourself.") from error
        trainers = [name for t in declared_names("schemas") for name in load_target(t).trainers]
        inside = (
            name for name in files if not name.startswith("/") and ".." not in Path(name).parts
        )
        return {*inside, *map(self.sidecar, [MANIFEST, *trainers])}

    def recover(self) -> None:  # noqa: B027
        """Undo what an interrupted publication left half done."""

    @abstractmethod
    def check(self) -> None: ...

    @abstractmethod
    def shard_names(self, split: str, count: int) -> list[str]: ...

    @abstractmethod
    def sidecar(self, name: str) -> str: ...

    @abstractmethod
    def staged(self, name: str) -> Path: ...

    @abstractmethod
    def publish(self) -> None: ...
