"""Which files in a folder are shards."""

import re
from pathlib import Path

_TRAINER_FINDS = re.compile(r"mindrecord\d*$")


def looks_like_shard(name: str) -> bool:
    """Whether MindFormers' graph trainer takes a file of this name for one."""
    return bool(_TRAINER_FINDS.search(name))


def shards_in(folder: Path) -> list[Path]:
    """Files with a shard's name or an index beside them, but not the `._` files of macOS."""
    names = {path.name for path in folder.iterdir() if not path.is_dir()}
    return [
        folder / name
        for name in sorted(names)
        if not name.startswith(".") and (looks_like_shard(name) or f"{name}.db" in names)
    ]
