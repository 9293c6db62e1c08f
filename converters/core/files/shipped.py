"""Finds tokenizers/ and schemas/: inside an installed package, or beside it in a checkout."""

from pathlib import Path
from typing import Literal

_PACKAGE = Path(__file__).resolve().parents[2]


def data_folder(name: Literal["tokenizers", "schemas"]) -> Path:
    installed = _PACKAGE / "data" / name
    return installed if installed.is_dir() else _PACKAGE.parent / name


def declared_names(folder: Literal["tokenizers", "schemas"]) -> list[str]:
    return sorted(path.stem for path in data_folder(folder).glob("*.yaml"))
