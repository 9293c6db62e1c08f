"""An output may replace an earlier one of its kind, but never a file of the user's."""

from pathlib import Path

from converters.core.errors import MindshardError
from converters.core.files import PathName


def check_replaceable(output: PathName, mark: bytes, kind: str) -> None:
    """`mark` stands near the start of each file of this `kind`."""
    path = Path(output).expanduser()
    if path.is_dir():
        raise MindshardError(f"{path}: is a folder. Name a file for the {kind}.")
    if path.is_file():
        with path.open("rb") as file:
            if (start := file.read(500)) and mark not in start:
                raise MindshardError(f"{path}: exists, and is no {kind}. Choose another name.")
