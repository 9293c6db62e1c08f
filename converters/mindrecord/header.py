"""The JSON header that starts every data file, and the checks that it describes that file."""

import os
import stat
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from converters.core.errors import MindshardError

LENGTH_BYTES = 8  # every header and record starts with its length, a little-endian u64
_LONGEST_HEADER = 128 << 20

HeaderNumber = Annotated[int, msgspec.Meta(ge=0, le=1 << 40)]


class ShardError(MindshardError):
    """A file is not a whole, readable MindRecord shard."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class ColumnType(msgspec.Struct, frozen=True, omit_defaults=True):
    type: Literal["int32", "int64", "float32", "float64", "string", "bytes"]
    shape: tuple[int, ...] | None = None

    @property
    def is_blob(self) -> bool:
        return self.type == "bytes" or self.shape is not None


class Schema(msgspec.Struct, frozen=True):
    blob_fields: list[str]
    desc: str
    columns: dict[str, ColumnType] = msgspec.field(name="schema")

    @classmethod
    def of(cls, columns: dict[str, ColumnType], description: str = "") -> "Schema":
        ordered = dict(sorted(columns.items()))
        return cls([name for name in ordered if ordered[name].is_blob], description, ordered)

    @property
    def blobs(self) -> dict[str, ColumnType]:
        """In stored order. Like MindSpore, we sort the names and ignore `blob_fields`."""
        return {name: column for name, column in sorted(self.columns.items()) if column.is_blob}

    @property
    def scalars(self) -> dict[str, ColumnType]:
        return {name: column for name, column in sorted(self.columns.items()) if not column.is_blob}


class RowGroupOffset(msgspec.Struct, frozen=True):
    id: HeaderNumber
    offset: HeaderNumber


class Page(msgspec.Struct, frozen=True):
    end_row_id: HeaderNumber
    page_id: HeaderNumber
    page_size: HeaderNumber
    page_type: Literal["BLOB_DATA", "RAW_DATA"]
    page_type_id: HeaderNumber
    row_group_ids: list[RowGroupOffset]
    shard_id: HeaderNumber
    start_row_id: HeaderNumber


class IndexField(msgspec.Struct, frozen=True):
    index_field: str
    schema_id: int = 0


class ShardHeader(msgspec.Struct, frozen=True, kw_only=True):
    header_size: HeaderNumber
    index_fields: list[IndexField] | None = None
    page: list[Page] | None
    page_size: HeaderNumber
    compression_size: int = 0
    schemas: Annotated[list[Schema], msgspec.Meta(min_length=1, max_length=1)] = msgspec.field(
        name="schema"
    )
    shard_addresses: list[str]
    shard_id: HeaderNumber
    statistics: Any = None
    version: Literal["2.0", "3.0"] = "3.0"

    @property
    def schema(self) -> Schema:
        return self.schemas[0]

    @property
    def pages(self) -> list[Page]:
        return self.page or []

    @property
    def blob_pages(self) -> list[Page]:
        return [page for page in self.pages if page.page_type == "BLOB_DATA"]

    @property
    def row_count(self) -> int:
        return max((page.end_row_id for page in self.blob_pages), default=0)

    @property
    def indexed_columns(self) -> list[str]:
        return [field.index_field for field in self.index_fields or []]

    @property
    def own_name(self) -> str:
        return base_name(self.shard_addresses[self.shard_id])

    def page_start(self, page_id: Any) -> Any:
        """The file offset of a page, or of each in an array of pages."""
        return self.header_size + page_id * self.page_size

    def to_bytes(self) -> bytes:
        return with_length(msgspec.json.encode(self))


def base_name(address: str) -> str:
    """Early releases stored whole paths in `shard_addresses`."""
    return address.rpartition("/")[2]


def with_length(payload: bytes) -> bytes:
    return len(payload).to_bytes(LENGTH_BYTES, "little") + payload


def read_header(path: Path) -> ShardHeader:
    """Parse the header. `check_pages` says whether the rest of the file lives up to it."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would wait for ever
            raise ShardError(path, "is not a MindRecord file: it is a folder, pipe or device.")
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            start = file.read(LENGTH_BYTES + 1)
            length = int.from_bytes(start[:LENGTH_BYTES], "little")
            plausible = start.endswith(b"{") and 0 < length <= _LONGEST_HEADER
            text = b"{" + file.read(min(length, size) - 1) if plausible else b""
            file.seek(max(0, size - len(b"ENCRYPT")))
            trailer = file.read()
    except OSError as error:
        raise ShardError(path, f"cannot be read: {error.strerror}.") from error

    if not plausible and trailer == b"ENCRYPT":
        raise ShardError(path, "is encrypted. Rewrite it with MindSpore, without set_enc_key.")
    if start.startswith(b"SQLite"):
        raise ShardError(path, "is an index, not a MindRecord data file. Leave out the '.db'.")
    if size <= LENGTH_BYTES or (plausible and len(text) < length):
        raise ShardError(path, f"is cut short: it ends inside its header, after {size} bytes.")
    if not plausible:
        raise ShardError(path, "is not a MindRecord file: it does not start with a header.")
    try:
        return msgspec.json.decode(text, type=ShardHeader)
    except (ValueError, RecursionError) as error:
        raise ShardError(path, f"has a damaged or unknown MindRecord header: {error}.") from error


def check_pages(path: Path, header: ShardHeader) -> None:
    """Refuse a page table that contradicts itself or reaches past the end of the file."""
    fault = _contradiction(header)
    if fault:
        raise ShardError(path, f"has a damaged header: {fault}. Copy or convert it again.")
    needed = max((header.page_start(p.page_id) + p.page_size for p in header.pages), default=0)
    size = path.stat().st_size
    if size < needed:
        raise ShardError(
            path, f"is cut short: it has {size:,} of {needed:,} bytes. Copy or convert it again."
        )


def _contradiction(header: ShardHeader) -> str | None:
    if header.shard_id >= len(header.shard_addresses):
        return "the shard's number is not in the list of its set"
    if not all(header.shard_addresses) or "\0" in "".join(header.shard_addresses):
        return "the list of its set holds something that is no file name"
    if not header.schema.columns:
        return "it has no columns"
    if not set(header.indexed_columns) <= set(header.schema.scalars):
        return "it indexes a column that it does not have"
    if any(column.type == "string" for column in header.schema.blobs.values()):
        return "a string column has a shape"
    for number, page in enumerate(header.pages):
        if (page.page_id, page.shard_id) != (number, header.shard_id):
            return f"page {number} carries the wrong page or shard number"
        if page.page_size > header.page_size:
            return f"page {number} is larger than its slot"
    rows = 0
    for page in header.blob_pages:
        count = page.end_row_id - page.start_row_id
        if page.start_row_id != rows or not 0 <= count * LENGTH_BYTES <= page.page_size:
            return f"page {page.page_id} holds impossible rows"
        rows = page.end_row_id
    groups = [g.id for p in header.pages if p.page_type == "RAW_DATA" for g in p.row_group_ids]
    if sorted(groups) != sorted(page.page_type_id for page in header.blob_pages):
        return "its raw and blob pages hold different row groups"
    return None
