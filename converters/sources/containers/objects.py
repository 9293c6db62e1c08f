"""Python records as chunks: plain data that can be hashed and sent to any worker."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from converters.core import limits
from converters.core.errors import MalformedRecord
from converters.sources.containers.text import BLOCK_BYTES
from converters.sources.fields import Unread


@dataclass
class Serialized:
    values: list[bytes | str]  # a string says why the record is malformed
    unread: list[str]  # columns that the values leave out

    def records(self) -> list[Any]:
        records = [
            MalformedRecord(value) if isinstance(value, str) else msgspec.msgpack.decode(value)
            for value in self.values
        ]
        if unread := dict.fromkeys(self.unread, Unread.VALUE):
            return [record | unread if isinstance(record, dict) else record for record in records]
        return records

    def lines(self) -> None:
        return None


def object_chunks(records: Iterable[Any], unread: list[str]) -> Iterator[Serialized]:
    values: list[bytes | str] = []
    size = 0
    for record in records:
        values.append(_serialized(record))
        size += len(values[-1])
        if size >= BLOCK_BYTES:
            yield Serialized(values, unread)
            values, size = [], 0
    yield Serialized(values, unread)


def _serialized(record: Any) -> bytes | str:
    if isinstance(record, MalformedRecord):
        return str(record)
    try:
        serialized = msgspec.msgpack.encode(record, enc_hook=_as_builtin)
    except UnicodeError:
        return "a text holds half of a surrogate pair. Repair the record"
    except (OverflowError, RecursionError, OSError) as error:
        return f"it cannot be read as plain data ({error}). Repair the record"
    if len(serialized) > limits.IMAGE_BYTES_A_RECORD:
        return f"it passes the limit of {limits.IMAGE_BYTES_A_RECORD >> 20} MiB. Split it"
    return serialized


def _as_builtin(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, str | os.PathLike):
        return "".join(os.fspath(value))
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "getbands"):  # a Pillow image
        file = io.BytesIO()
        value.convert("RGB").save(file, "PNG")
        return file.getvalue()
    return {"unreadable": type(value).__name__}  # harmless unless the field is used
