"""A set written again, under new names or in another number of shards."""

from pathlib import Path

import msgspec

from converters.core.files import PathName
from converters.core.files.addresses import refuse_addresses
from converters.mindrecord.audit import check_rows
from converters.mindrecord.reader import ShardSet
from converters.mindrecord.rewrite import rewrite
from converters.mindrecord.scan import scan_rows
from converters.pipeline.publish.flat import FlatDestination
from converters.pipeline.publish.folder import FolderDestination
from converters.pipeline.publish.staged_set import StagedSet
from converters.pipeline.publish.train_yaml import stage_train_yaml
from converters.sets.manifests import Output
from converters.sets.renamed import find_whole_set
from converters.trainers.finishing import TRAIN_YAML, is_finished_yaml
from converters.trainers.stanzas import GRAPH_YAML, notes_zero


class WrittenSplit(msgspec.Struct, frozen=True):
    shards: list[str]  # relative to the folder
    rows: int


class Resharded(msgspec.Struct, frozen=True):
    folder: str
    splits: dict[str, WrittenSplit]
    has_manifest: bool


def reshard(
    path: PathName,
    output: PathName,
    *,
    flat: bool = False,
    shards: int | None = None,
    overwrite: bool = False,
) -> Resharded:
    """With `flat`, `output` names a file. With `overwrite`, it may be the set itself."""
    refuse_addresses(path, output)
    place = Path(output).expanduser()
    destination = (
        FlatDestination(place, overwrite, shards or 1)
        if flat
        else FolderDestination(place, overwrite)
    )
    staged, splits = StagedSet(destination), {}
    with destination.claimed():  # first: it may have to put back the very set that is to be read
        old = find_whole_set(Path(path).expanduser())
        if old.output:  # the trainers' YAML is written anew from these
            old.output.require_settings("reshard it", "target", "seq_length", "seed")
        for split, paths in old.splits.items():
            rows = ShardSet(paths, scan_rows, any_name=True)
            if old.output is None:  # no hash vouches for them
                check_rows(rows)
            names = destination.shard_names(split, shards or len(paths))
            staged.record_shards(names, rewrite(rows, staged.shard_paths(names)))
            splits[split] = WrittenSplit(names, len(rows))
        for name, sidecar in old.sidecars.items():
            staged.copy_sidecar(sidecar, name)
        if old.output:
            _finish(staged, old.output, {name: new.shards for name, new in splits.items()})
        destination.publish()
    return Resharded(str(destination.folder), splits, old.output is not None)


def _finish(staged: StagedSet, old: Output, shards: dict[str, list[str]]) -> None:
    replace, before = msgspec.structs.replace, old.manifest
    splits = {name: replace(before.splits[name], shards=new) for name, new in shards.items()}
    after = replace(before, splits=splits)
    if is_finished_yaml(job := old.sidecar(TRAIN_YAML)):
        stage_train_yaml(staged, job, after)
    staged.finish(after, old.amended(staged.files, shards), notes_zero(old.sidecar(GRAPH_YAML)))
