"""The matches of a glob, and all that stood in the way.

`glob.glob` passes over a dangling link or a closed folder in silence, and goes round a loop.
"""

import os
import stat
from collections import defaultdict, deque
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from converters.core.notices import Notice, remark, warning
from converters.sources.file_names import holds_no_records

NO_RECORDS = remark(
    "not_data",
    "Passed over {count} name{s} of hidden files, earlier outputs and other things that hold no "
    "records: {places}.",
)
DUPLICATE_LINK = remark(
    "duplicate_link",
    "Passed over {count} link{s} to what is read anyway, or back to a folder above: {places}.",
)
_BROKEN_LINK = warning(
    "broken_link",
    "Found nothing behind {count} link{s}: {places}.",
    "Repair or remove each.",
)
_UNREADABLE = warning(
    "unreadable_path",
    "Could not look into {count} path{s}: {places}.",
    "Check the permissions.",
)
_SPECIAL = warning(
    "not_a_regular_file",
    "Did not read {count} pipe{s}, socket{s} or device{s}: {places}.",
    "Save the data to a file.",
)
_NOT_ENTERED = warning(
    "folder_not_entered",
    "Did not read {count} folder{s} that a glob matches: {places}.",
    "Name the folder as an INPUT, or write ** in the glob.",
)


class Walk:
    """Names are relative to `base`, and spelt as the user began them."""

    def __init__(self, base: Path) -> None:
        self._base = base
        self.files: set[str] = set()
        self.left_out: defaultdict[Notice, set[str]] = defaultdict(set)
        self._entered: set[str] = set()

    def glob(self, pattern: str) -> None:
        root = "/" if pattern.startswith("/") else ""
        self._match(root, pattern.lstrip("/").split("/"))

    def folder(self, name: str) -> None:
        self._match(name, ["**"])

    def _match(self, folder: str, steps: list[str]) -> None:
        step, *rest = steps
        if step == "**":
            for below in list(self._folders_from(folder)):
                self._match(below, rest or ["*"])
            return
        for name in self._children(folder, step):
            mode = self._mode(name)
            if mode is None or (rest and not stat.S_ISDIR(mode)):
                continue
            if rest:
                self._match(name, rest)
            elif stat.S_ISREG(mode):
                self.files.add(name)
            elif not stat.S_ISDIR(mode):
                self.left_out[_SPECIAL].add(name)
            elif name not in self._entered and name not in self.left_out[DUPLICATE_LINK]:
                self.left_out[_NOT_ENTERED].add(name)

    def _children(self, folder: str, step: str) -> list[str]:
        if not any(mark in step for mark in "*?["):
            return [os.path.join(folder, step)]
        try:
            names = sorted(os.listdir(self._base / folder))
        except OSError:
            self.left_out[_UNREADABLE].add(folder or ".")
            return []
        children = []
        for name in names:
            # A run's own workspace would put the name of its output into its manifest.
            if not fnmatchcase(name, step) or fnmatchcase(name, ".*.mindshard"):
                continue
            if name.startswith(".") and not step.startswith("."):
                self.left_out[NO_RECORDS].add(os.path.join(folder, name))
            else:
                children.append(os.path.join(folder, name))
        return children

    def _mode(self, name: str) -> int | None:
        path = os.path.join(self._base, name)
        try:
            return os.stat(path).st_mode
        except (FileNotFoundError, NotADirectoryError, ValueError):
            pass
        except OSError:
            if not os.path.islink(path):
                self.left_out[_UNREADABLE].add(name)
        if os.path.islink(path):
            self.left_out[NO_RECORDS if holds_no_records(name) else _BROKEN_LINK].add(name)
        return None

    def _folders_from(self, top: str) -> Iterator[str]:
        """Each once. Links wait until the end, so that a folder goes by its own name."""
        waiting, seen = deque([top]), set[Path]()
        real_top = (self._base / top).resolve()
        while waiting:
            folder = waiting.popleft()
            real = (self._base / folder).resolve()
            if real in seen or real in real_top.parents:
                self.left_out[DUPLICATE_LINK].add(folder)
                continue
            seen.add(real)
            self._entered.add(folder)
            yield folder
            for name in self._children(folder, "*"):
                if stat.S_ISDIR(self._mode(name) or 0):
                    is_link = (self._base / name).is_symlink()
                    waiting.append(name) if is_link else waiting.appendleft(name)
