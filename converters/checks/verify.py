"""Whether a set on disk is whole. Needs neither framework."""

import os
from pathlib import Path

import msgspec

from converters.core.errors import MindshardError
from converters.core.files import PathName
from converters.core.files.hashing import sha256_of
from converters.core.manifest import FileHash
from converters.mindrecord.audit import ScannedShard, check_rows
from converters.mindrecord.header import ShardError, ShardHeader
from converters.mindrecord.index import REBUILD_HINT, index_path
from converters.mindrecord.reader import checked_header, listed_members
from converters.pipeline.publish.flush import flush
from converters.sets.locate import no_shards, refuse_unrelated_file
from converters.sets.manifests import Output, read_output
from converters.sets.recorded import (
    FileFault,
    check_hash,
    expected_manifests,
    stray_files,
    trusted_output,
    unlisted_shards,
)


class Fault(msgspec.Struct, frozen=True):
    file: str
    cause: str


class Verification(msgspec.Struct):
    """`unhashed_shards` have no manifest to vouch for them: only their structure was checked."""

    shards: int = 0
    rows: int = 0
    hashed_files: int = 0
    unhashed_shards: int = 0
    rebuilt: list[str] = []
    faults: list[Fault] = []


def verify(path: PathName, rebuild_index: bool = False) -> Verification:
    """Check all splits of the set at `path`, or every set that lies directly in that folder."""
    path = Path(os.path.abspath(Path(path).expanduser()))
    refuse_unrelated_file(path)
    verifier = _Verifier(rebuild_index)
    manifests, covered = expected_manifests(path), set[Path]()
    for manifest in manifests:
        try:
            covered |= verifier.check_output(trusted_output(manifest))
        except FileFault as fault:
            verifier.note(fault)
    if not (manifests or path.exists()):
        raise MindshardError(f"{path}: no such file or folder.")
    loose = [shard for shard in unlisted_shards(path) if shard not in covered]
    if not (manifests or loose):
        raise no_shards(path)
    verifier.check_foreign(loose)
    return verifier.result


class _Verifier:
    def __init__(self, rebuild_index: bool) -> None:
        self._rebuild_index, self.result = rebuild_index, Verification()

    def note(self, fault: ShardError | FileFault) -> None:
        self.result.faults.append(Fault(str(fault.path), fault.cause))

    def check_output(self, output: Output) -> set[Path]:
        """Returns the files that it has judged."""
        folder, files = output.folder, dict(output.manifest.files)
        shards = [name for split in output.manifest.splits.values() for name in split.shards]
        self.result.shards += len(shards)
        self.result.hashed_files += len(files)
        for name in sorted(files.keys() - {f"{shard}.db" for shard in shards}):
            try:
                check_hash(folder / name, files[name])
            except FileFault as fault:
                self.note(fault)
                files.pop(name)
        for name in filter(files.__contains__, shards):
            try:
                header = checked_header(folder / name)
                self.result.rows += header.row_count
                shard = ScannedShard(folder / name, header)
                if self._mend_index(folder / name, shard, files.get(f"{name}.db")):
                    output = _with_new_hash(output, f"{name}.db")
            except (ShardError, FileFault) as fault:
                self.note(fault)
        strays = stray_files(output)
        for stray in strays:
            self.note(FileFault(stray, "is a stray file: the manifest does not list it."))
        return {*strays, *(folder / name for name in shards)}

    def check_foreign(self, paths: list[Path]) -> None:
        """Each shard with the others that it lists."""
        seen: set[Path] = set()
        for path in paths:
            if path in seen:
                continue
            seen.add(path)
            first = self._check_member(path, None)
            for member in listed_members(path, first) if first else ():
                if member not in seen:
                    seen.add(member)
                    self._check_member(member, first)

    def _check_member(self, path: Path, first: ShardHeader | None) -> ShardHeader | None:
        self.result.shards += 1
        self.result.unhashed_shards += 1
        header = None
        try:
            if not os.path.exists(path):
                raise ShardError(path, "is missing. Copy it again.")
            header = checked_header(path)
            if first and _set_traits(first) != _set_traits(header):
                raise ShardError(path, f"belongs to another set than {first.own_name} lists it in.")
            self.result.rows += header.row_count
            shard = ScannedShard(path, header)
            check_rows(shard.rows)
            self._mend_index(path, shard, None)
        except ShardError as fault:
            self.note(fault)
        return header

    def _mend_index(self, path: Path, shard: ScannedShard, recorded: FileHash | None) -> bool:
        """True if it was rebuilt. Raises if it is faulty and may not be."""
        try:
            shard.check_index()
            if recorded:
                check_hash(index_path(path), recorded, REBUILD_HINT)
        except (ShardError, FileFault):
            if not self._rebuild_index:
                raise
            shard.rebuild_index()
            self.result.rebuilt.append(str(index_path(path)))
            return True
        return False


def _set_traits(header: ShardHeader) -> tuple[object, ...]:
    """What MindSpore needs the files of a set to agree on."""
    sizes = header.header_size, header.page_size
    content = header.version, header.schema.columns, header.indexed_columns
    return header.shard_addresses, sizes, content


def _with_new_hash(output: Output, name: str) -> Output:
    """Another SQLite release, or FileWriter, gives the same index other bytes."""
    path, manifest = output.folder / name, output.manifest
    current = FileHash(path.stat().st_size, sha256_of(path))
    if manifest.files.get(name) == current:
        return output
    partial = output.path.with_name(f".{output.path.name}.partial")
    partial.write_bytes(output.amended(manifest.files | {name: current}))
    partial.chmod(output.path.stat().st_mode & 0o666)
    flush(partial)
    partial.replace(output.path)
    return read_output(output.path)
