"""`convert`: what the commands call."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from converters.core.errors import MindshardError
from converters.core.manifest import Manifest
from converters.core.recipe import Recipe, Source
from converters.core.typed_yaml import checked
from converters.pipeline.flat_destination import FlatDestination
from converters.pipeline.folder_destination import FolderDestination
from converters.pipeline.run import run

PathName = str | os.PathLike[str]


def convert(
    inputs: PathName | Sequence[PathName],
    *,
    output: PathName,
    overwrite: bool = False,
    workers: int | None = None,
    flat: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Manifest:
    """Convert files, folders or globs to a set of shards, and return its manifest.

    `settings` are the options of `mindshard convert`, with `_` for `-`: `tokenizer`, `template`,
    `target`, `seq_length` and so on. With `flat`, `output` names a file, as in `converters.belle`.
    Bad input raises `MindshardError`.
    """
    recipe = _recipe(inputs, settings)
    if workers is not None and workers < 1:
        raise MindshardError(f"workers must be at least 1, not {workers}.")
    path = Path(output).expanduser()
    destination = (
        FlatDestination(path, overwrite, recipe.shards)
        if flat
        else FolderDestination(path, overwrite)
    )
    return run(recipe, Path(), destination, workers, progress)


def _recipe(inputs: PathName | Sequence[PathName], settings: dict[str, Any]) -> Recipe:
    given = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in settings.items()
        if value is not None
    }
    per_source = {name: given.pop(name) for name in Source.__struct_fields__ if name in given}
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    sources = [{"path": os.fspath(path)} | per_source for path in paths]
    return checked({"sources": sources} | given, Recipe, "Bad setting")
