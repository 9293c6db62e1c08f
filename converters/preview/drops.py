"""What happened to a set's records, in words: why some were dropped, and notes on the others."""

import mmap
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec

from converters.core.errors import MindshardError
from converters.core.manifest import Manifest
from converters.core.notices import declared
from converters.core.rejects import Rejected
from converters.pipeline import stages  # noqa: F401  # its modules declare the codes

_EXAMPLES = 3


class Drops(msgspec.Struct, frozen=True):
    reason: str
    records: int
    examples: list[Rejected]

    @property
    def meaning(self) -> str:
        return meaning_of(self.reason)


def meaning_of(reason: str) -> str:
    notice = declared(reason)
    return notice.text if notice else reason


def kept_notes(manifest: Manifest) -> Iterator[str]:
    """Those that the manifest's warnings do not tell."""
    for code, count in manifest.counts.notes.items():
        notice = declared(code)
        if notice and notice.severity == "remark":
            yield str(notice.filled(count))
        elif not (notice and manifest.warnings):
            yield f"{count:,} {code}"


def grouped_drops(rejected: list[Rejected]) -> list[Drops]:
    return [
        Drops(reason, count, [entry for entry in rejected if entry.reason == reason][:_EXAMPLES])
        for reason, count in Counter(entry.reason for entry in rejected).most_common()
    ]


def read_drops(path: Path, counts: dict[str, int]) -> list[Drops]:
    """A rare reason may follow millions of lines, so the file is searched rather than parsed."""
    if not counts:
        return []
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            return [
                Drops(reason, count, list(islice(_entries(text, reason), min(count, _EXAMPLES))))
                for reason, count in Counter(counts).most_common()
            ]
    except (OSError, ValueError) as error:
        raise MindshardError(f"{path.name} is missing or damaged.") from error


def _entries(text: mmap.mmap, reason: str) -> Iterator[Rejected]:
    key, end = b'"reason":' + msgspec.json.encode(reason), 0
    while (found := text.find(key, end)) >= 0:
        text.seek(text.rfind(b"\n", 0, found) + 1)
        line, end = text.readline(), text.tell()
        yield msgspec.json.decode(line, type=Rejected)
