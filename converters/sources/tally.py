"""What reading passes over or doubts: one line for each kind, however many files have it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from converters.core.notices import Notice, Notices

_PLACES_SHOWN = 10


@dataclass
class _Line:
    count: int = 0
    places: list[tuple[str, str]] = field(default_factory=list)  # a file, and where in it
    said: Notice | None = None


class Tally:
    """Fills `{count}` and `{places}`, and keeps them up to date: reading may stop at any chunk."""

    def __init__(self, notices: Notices) -> None:
        self._notices = notices
        self._lines: dict[Notice, _Line] = {}

    def add(self, notice: Notice, file: str, where: str = "") -> None:
        self._add(notice, [(file, where)])

    def add_files(self, notice: Notice, files: Sequence[str]) -> None:
        if files:
            self._add(notice, [(file, "") for file in files])

    def _add(self, notice: Notice, places: list[tuple[str, str]]) -> None:
        line = self._lines.setdefault(notice, _Line())
        line.count += len(places)
        line.places += places[: _PLACES_SHOWN - len(line.places)]
        old, line.said = line.said, notice.filled(line.count, places=as_utf8(_listed(line)))
        if old:
            self._notices.replace(old, line.said)
        else:
            self._notices.add(line.said)


def _listed(line: _Line) -> str:
    shown, last = [], None
    for file, where in line.places:
        shown.append(where if where and file == last else f"{file} {where}".rstrip())
        last = file
    more = line.count - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more else "")


def as_utf8(text: str) -> str:
    """A file's name may be in any encoding, and the manifest is UTF-8."""
    return text.encode(errors="backslashreplace").decode()
