"""Loads model families: those in tokenizers/, or a user's own file."""

from functools import cache
from pathlib import Path

import msgspec

from converters.core.data_files import data_folder, declared_names
from converters.core.family import Family
from converters.core.typed_yaml import read_yaml


def family_names() -> list[str]:
    return declared_names("tokenizers")


@cache
def shipped_family(name: str) -> Family:
    text = (data_folder("tokenizers") / f"{name}.yaml").read_bytes()
    return msgspec.yaml.decode(text, type=Family)


def shipped_families() -> dict[str, Family]:
    return {name: shipped_family(name) for name in family_names()}


def read_family(path: Path) -> Family:
    return read_yaml(path, Family)
