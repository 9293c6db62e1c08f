"""Writing through MindSpore's own FileWriter, for `--writer mindspore`."""

from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from converters.core.extras import needs_extra
from converters.mindrecord.header import ShardHeader, read_header

_HEADER_BYTES = 1 << 20  # room for 5,000 pages, beyond what our own layout needs


def require_mindspore() -> None:
    """Fail before the work starts, without paying for the import yet."""
    with needs_extra("mindspore", "--writer mindspore"):
        if find_spec("mindspore") is None:
            raise ModuleNotFoundError("No module named 'mindspore'")


def write_with_mindspore(
    folder: Path, planned: ShardHeader, batches: Iterable[list[dict[str, Any]]]
) -> Path:
    """Write one shard of a set into `folder`, with its index, and return its path.

    One FileWriter for the whole set would deal the rows out at random. So each shard gets its own,
    and then a header that lists its siblings.
    """
    from mindspore.mindrecord import FileWriter

    path = folder / planned.shard_addresses[planned.shard_id]
    names_size = len(msgspec.json.encode(planned.shard_addresses)) // 4 * 4
    writer = FileWriter(str(path), shard_num=1, overwrite=True)
    writer.set_header_size(_HEADER_BYTES + names_size)
    writer.set_page_size(planned.page_size)
    columns = msgspec.json.decode(msgspec.json.encode(planned.schema.columns))
    writer.add_schema(columns, planned.schema.desc)
    for batch in batches:
        writer.write_raw_data(batch)
    writer.commit()

    alone = read_header(path)
    linked = msgspec.structs.replace(
        alone,
        page=[msgspec.structs.replace(p, shard_id=planned.shard_id) for p in alone.pages] or None,
        shard_addresses=planned.shard_addresses,
        shard_id=planned.shard_id,
    )
    with path.open("r+b") as file:
        file.write(linked.to_bytes())
    return path
