"""`convert`: what the commands call."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from converters.core.errors import MindshardError
from converters.core.files import PathName
from converters.core.files.addresses import refuse_addresses
from converters.core.keywords import Settings
from converters.core.manifest import Manifest
from converters.core.recipe import Recipe
from converters.pipeline.progress import Progress
from converters.pipeline.publish.destination import Destination
from converters.pipeline.publish.flat import FlatDestination
from converters.pipeline.publish.folder import FolderDestination
from converters.pipeline.request import build_request
from converters.pipeline.run import run
from converters.sources.inputs import Transform

if TYPE_CHECKING:
    from typing_extensions import Unpack  # `typing` has it from Python 3.11 on


def convert(
    inputs: Any = None,
    *,
    output: PathName,
    recipe: PathName | Mapping[str, Any] | Recipe | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    executor: Literal["local", "ray"] = "local",
    flat: bool = False,
    progress: bool = False,
    transform: Transform | None = None,
    **settings: "Unpack[Settings]",
) -> Manifest:
    """Convert records to a set of shards, and return its manifest.

    `inputs` is one or a list of files, folders, globs or `hub:NAME`; or else a `datasets.Dataset`,
    a `DatasetDict`, a dict of columns or of splits, or any iterable of records. `settings` are the
    keys of a recipe or of its sources (`tokenizer`, `target`, `seq_length`, `fields`, ...), and
    override those of `recipe`. `transform(record, split)` may rewrite each record first. With
    `flat`, `output` names a file, as in `converters.belle`. Bad input raises `MindshardError`.
    """
    refuse_addresses(output)
    request = build_request(inputs, recipe, dict(settings))
    request.transform = transform
    if workers is not None and workers < 1:
        raise MindshardError(f"workers must be at least 1, not {workers}.")
    if executor not in ("local", "ray"):
        raise MindshardError(f"executor is 'local' or 'ray', not {executor!r}.")
    path = Path(output).expanduser()
    destination: Destination
    if flat:
        shards = request.recipe.shards
        destination = FlatDestination(path, overwrite, 1 if shards == "auto" else shards)
    else:
        destination = FolderDestination(path, overwrite)
    return run(request, destination, executor, workers, Progress(progress))
