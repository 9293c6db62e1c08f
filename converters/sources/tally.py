"""What reading passes over or warns of: one line for each kind, however many files have it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from converters.core.notices import Notice, Notices

_PLACES_SHOWN = 10


@dataclass
class _Occurrences:
    count: int = 0
    places: list[tuple[str, str]] = field(default_factory=list)  # a file, and where in it
    said: Notice | None = None


class Tally:
    """Fills `{count}` and `{places}`, and keeps them up to date: reading may stop at any chunk."""

    def __init__(self, notices: Notices) -> None:
        self._notices = notices
        self._found: dict[Notice, _Occurrences] = {}

    def add(self, notice: Notice, file: str, where: str = "") -> None:
        self.add_files(notice, [file], where)

    def add_files(self, notice: Notice, files: Sequence[str], where: str = "") -> None:
        if not files:
            return
        found = self._found.setdefault(notice, _Occurrences())
        found.count += len(files)
        found.places += [(file, where) for file in files[: _PLACES_SHOWN - len(found.places)]]
        old, found.said = found.said, notice.filled(found.count, places=as_utf8(_listed(found)))
        if old:
            self._notices.replace(old, found.said)
        else:
            self._notices.add(found.said)


def _listed(found: _Occurrences) -> str:
    shown, last = [], None
    for file, where in found.places:
        shown.append(where if where and file == last else f"{file} {where}".rstrip())
        last = file
    more = found.count - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more else "")


def as_utf8(text: str) -> str:
    """A file's name may be in any encoding, and the manifest is UTF-8."""
    return text.encode(errors="backslashreplace").decode()
