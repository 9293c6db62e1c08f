"""A file's records as its container gives them, before any form reads them."""

from dataclasses import dataclass

from converters.core.notices import Notices
from converters.core.recipe import Source
from converters.sources.inputs import find_inputs


@dataclass
class Read:
    chunks: list
    warnings: str
    remarks: str

    @property
    def records(self):
        return [record for chunk in self.chunks for record in chunk.records()]

    @property
    def lines(self):
        return [line for chunk in self.chunks for line in chunk.lines()]


def read(path, content=None, **settings):
    """With `content`, the file is written first."""
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    notices = Notices()
    [entry] = find_inputs([Source(path=path.name, **settings)], path.parent, {}, None, notices)
    chunks = [chunk for chunk, _, _ in entry.chunks()]
    return Read(chunks, "\n".join(notices.warnings), "\n".join(notices.remarks))
