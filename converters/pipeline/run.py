"""One conversion, from a recipe to a published set."""

import shutil
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from converters.core import manifest as m
from converters.core.hashing import sha256_of
from converters.core.recipe import Recipe
from converters.core.target import load_target
from converters.core.version import VERSION
from converters.encoding.model_files import ModelFiles, find_model_files
from converters.mindrecord.official_writer import require_mindspore
from converters.pipeline.destination import Destination
from converters.pipeline.encode import EncodeTask
from converters.pipeline.executors import Executor, default_workers, local_executor
from converters.pipeline.inputs import InputChanged, InputFile, find_inputs
from converters.pipeline.job import Job, prepare_job, unshare
from converters.pipeline.layout import RowFormat
from converters.pipeline.progress import Progress
from converters.pipeline.rows import Rows, arrange
from converters.pipeline.special_ids import special_ids
from converters.pipeline.tally import Samples, Tally
from converters.pipeline.trainer_yaml import trainer_yamls
from converters.pipeline.write import write_tasks

_BYTES_PER_WORKER = 1 << 20  # with less to do than this, a worker is not worth starting


def run(
    recipe: Recipe, base: Path, destination: Destination, workers: int | None, progress: bool
) -> m.Manifest:
    load_target(recipe.target)
    if recipe.writer == "mindspore":
        require_mindspore()
    inputs = find_inputs(recipe, base)
    with destination.claimed():
        model = find_model_files(recipe.tokenizer, base)
        size = sum(file.size for file in inputs)
        job = prepare_job(recipe, model, base, size)
        conversion = _Conversion(job, inputs, model, destination, Progress(progress))
        wanted = max(1, size // _BYTES_PER_WORKER)
        manifest = conversion.run(local_executor(workers or min(wanted, default_workers())))
        destination.publish()
    return manifest


class _Conversion:
    def __init__(
        self,
        job: Job,
        inputs: list[InputFile],
        model: ModelFiles,
        destination: Destination,
        progress: Progress,
    ) -> None:
        self._job, self._recipe, self._inputs, self._model = job, job.recipe, inputs, model
        self._destination, self._progress = destination, progress
        self._encoder = job.encoder  # loaded before the workers fork, and before any work
        self._files: dict[str, m.FileHash] = {}

    def run(self, executor: AbstractContextManager[Executor]) -> m.Manifest:
        recipe, destination = self._recipe, self._destination
        tokenizer_files = self._copy_tokenizer()
        rejects_name = destination.sidecar(m.REJECTS)
        shared = self._job.share(destination.workspace.folder)
        try:
            with executor as running, destination.staged(rejects_name).open("wb") as rejects:
                names, size = (
                    [f.name for f in self._inputs],
                    self._encoder.tokenizer.vocabulary.size,
                )
                tally = Tally(names, rejects, recipe.skip_bad, size)
                self._encode(running, shared, tally)
                samples = tally.samples()
                ids = special_ids(self._encoder, tally.seen_ids)
                target = load_target(recipe.target)
                format = RowFormat(target, recipe.seq_length, ids.pad, size, recipe.pack_slots)
                rows = arrange(samples.table, np.arange(len(samples.table)), target.layout, recipe)
                splits = {"train": self._write(running, "train", format, rows, samples)}
        finally:
            unshare(shared)
        self._record(rejects_name)
        manifest = m.Manifest(
            mindshard_version=VERSION,
            recipe=recipe,
            conventions=format.conventions(),
            special_ids=ids,
            counts=tally.counts(),
            splits=splits,
            warnings=self._encoder.warnings + _unknown_tokens_warning(tally),
            inputs=[file.describe() for file in self._inputs],
            tokenizer_files=tokenizer_files,
            files=dict(sorted(self._files.items())),
        )
        for name, text in trainer_yamls(manifest, destination.folder).items():
            destination.staged(destination.sidecar(name)).write_text(text, "utf-8")
        destination.staged(destination.sidecar(m.MANIFEST)).write_bytes(manifest.to_bytes())
        return manifest

    def _record(self, name: str, sha256: str | None = None) -> m.FileHash:
        path = self._destination.staged(name)
        self._files[name] = m.FileHash(path.stat().st_size, sha256 or sha256_of(path))
        return self._files[name]

    def _copy_tokenizer(self) -> dict[str, m.FileHash]:
        hashes = {}
        for name, path in sorted(self._model.files.items()):
            copy = self._destination.sidecar(f"{m.TOKENIZER}/{name}")
            shutil.copyfile(path, self._destination.staged(copy))
            hashes[name] = self._record(copy)
        return hashes

    def _encode(self, executor: Executor, job: Path, tally: Tally) -> None:
        spool = self._destination.workspace.spool
        submitted: deque[tuple[int, Path, float]] = deque()
        for stale in spool.iterdir():
            if not (stale.name.startswith(self._job.digest[:16]) and stale.suffix == ".chunk"):
                stale.unlink()

        def tasks() -> Iterator[EncodeTask]:
            before = 0
            for number, file in enumerate(self._inputs):
                stem = f"{self._job.digest[:16]}-{number}-{file.source_number}-{file.sha256[:32]}"
                for count, (chunk, share) in enumerate(file.chunks()):
                    path = spool / f"{stem}-{count}.chunk"
                    submitted.append((number, path, before + share * file.size))
                    yield EncodeTask(job, file.source_number, chunk, path)
                before += file.size

        reused = 0
        total = sum(file.size for file in self._inputs)
        try:
            with self._progress.stage("Encoding", total, "B") as advance_to:
                for was_done in executor.map(tasks()):
                    number, path, position = submitted.popleft()
                    tally.add(number, path)
                    reused += was_done
                    advance_to(position)
        except InputChanged:
            shutil.rmtree(spool, ignore_errors=True)
            raise
        if reused and self._progress.shown:
            print(f"Resumed: {reused:,} chunks were already encoded.", file=sys.stderr)

    def _write(
        self, executor: Executor, split: str, format: RowFormat, rows: Rows, samples: Samples
    ) -> m.Split:
        recipe, staged = self._recipe, self._destination.staged
        names = self._destination.shard_names(split, recipe.shards)
        files = {Path(name).name: (staged(name), staged(f"{name}.db")) for name in names}
        schema, official = format.schema(recipe.description), recipe.writer == "mindspore"
        hashes: dict[Path, str] = {}
        with self._progress.stage("Writing", 2 * len(names), "file") as advance_to:
            for done in executor.map(write_tasks(files, schema, format, rows, samples, official)):
                hashes |= done
                advance_to(len(hashes))
        for name in (*names, *(f"{name}.db" for name in names)):
            self._record(name, hashes[staged(name)])

        filled = format.positions_filled(rows)
        table = np.empty(len(filled), m.SAMPLE_TABLE)
        table["row"], table["start"] = rows.row_of_segment, rows.start_in_row(filled)
        table["length"], table["file"] = filled, samples.files[rows.sample]
        table["record"] = samples.table["record"][rows.sample]
        table_name = self._destination.sidecar(m.sample_table_name(split))
        with staged(table_name).open("wb") as file:
            np.save(file, table)
        self._record(table_name)

        # All of a document is trained but the token that starts a row, or its own packed piece.
        untargeted = (table["start"] == 0) | (format.target.layout == "packed")
        own = samples.table[rows.sample]
        trained = np.where(own["is_document"], rows.length - untargeted, own["trained"])
        return m.Split(
            shards=names,
            rows=len(rows),
            samples=int(np.count_nonzero(rows.skip == 0)),
            positions=len(rows) * format.row_length,
            tokens=int(filled.sum()),
            trained_tokens=int(trained.sum()),
        )


def _unknown_tokens_warning(tally: Tally) -> list[str]:
    if not tally.unknown_tokens:
        return []
    return [
        f"{tally.unknown_tokens / tally.tokens:.2%} of the tokens ({tally.unknown_tokens:,}) are "
        "the unknown token: the vocabulary cannot spell some of this text."
    ]
