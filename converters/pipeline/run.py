"""One conversion, from a request to a published set."""

import logging
from collections.abc import Iterable
from contextlib import closing
from typing import BinaryIO

import msgspec
import numpy as np

from converters.core import manifest as m
from converters.core.rejects import Rejected
from converters.core.version import VERSION
from converters.core.wording import printable
from converters.encoding.vocabularies import fast_encoder
from converters.layouts.row_format import RowFormat
from converters.layouts.targets import load_target
from converters.pipeline import stages
from converters.pipeline.conversion import Conversion
from converters.pipeline.encode.stage import encode_inputs
from converters.pipeline.executors.base import Executor
from converters.pipeline.executors.local import default_workers, local_executor
from converters.pipeline.executors.ray import ray_executor
from converters.pipeline.near_examples import near_examples
from converters.pipeline.plan.planner import Plan, make_plan
from converters.pipeline.plan.samples import Samples
from converters.pipeline.plan.special_ids import special_ids
from converters.pipeline.progress import Progress
from converters.pipeline.publish.destination import Destination
from converters.pipeline.publish.staged_set import StagedSet
from converters.pipeline.request import Request
from converters.pipeline.spool import Spool, SpoolBuilder
from converters.pipeline.write.stage import SplitWriter

_BYTES_PER_WORKER = 1 << 20  # with less to do than this, a worker is not worth starting


def run(
    request: Request,
    destination: Destination,
    executor: str,
    workers: int | None,
    progress: Progress,
) -> m.Manifest:
    if request.train_config:
        from converters.pipeline.train_config import refuse_to_replace

        refuse_to_replace(request.train_config, destination)
    with destination.claimed():
        conversion = Conversion(request)
        if _would_gain_from_fastokens(conversion):  # no remark: the manifest must not depend on it
            progress.say(f"To tokenise this several times as fast, run: {fast_encoder.INSTALL}")
        if executor == "ray":
            starting = ray_executor(workers, destination.workspace.folder)
        else:
            starting = local_executor(workers or _useful_workers(conversion))
        with starting as running:
            manifest = _Stages(conversion, destination, progress).stage(running)
        destination.publish()
    for warning in manifest.warnings:
        logging.getLogger("mindshard").warning("Warning: %s", printable(warning))
    return manifest


def _would_gain_from_fastokens(conversion: Conversion) -> bool:
    tokenizer = conversion.job.loaded_tokenizer
    if conversion.job.fast or not (tokenizer and tokenizer.vocabulary.suits_fastokens):
        return False
    is_preferred = stages.prefers_fastokens(conversion.recipe, conversion.inputs)
    return is_preferred and fast_encoder.has_wheel()


def _useful_workers(conversion: Conversion) -> int:
    if not all(entry.knows_size for entry in conversion.inputs):
        return default_workers()
    wanted = sum(entry.size for entry in conversion.inputs) / _BYTES_PER_WORKER
    if conversion.job.may_have_images:  # a few bytes can name an image to decode
        wanted *= 16
    return min(int(wanted), default_workers()) if wanted >= 2 else 1


class _Stages:
    def __init__(
        self, conversion: Conversion, destination: Destination, progress: Progress
    ) -> None:
        self._conversion, self._destination, self._progress = conversion, destination, progress
        self._staged = StagedSet(destination)

    def stage(self, executor: Executor) -> m.Manifest:
        conversion, recipe, staged = self._conversion, self._conversion.recipe, self._staged
        tokenizer_files = {
            name: staged.copy_sidecar(path, f"{m.TOKENIZER}/{name}")
            for name, path in sorted(conversion.model.files.items())
        }
        with staged.sidecar_path(m.REJECTS).open("wb") as rejects:
            samples, spool = self._encode(executor, rejects)
            inputs = [entry.describe() for entry in conversion.inputs]
            plan = make_plan(samples, stages.plan_settings(recipe))
            conversion.judge(plan, place=self._destination)
            _list(plan.rejects(), rejects)
        staged.record_sidecar(m.REJECTS)
        if plan.near and len(plan.near.copies):
            examples = list(near_examples(plan.near, samples, spool))
            staged.sidecar_path(m.NEAR_PAIRS).write_bytes(msgspec.json.encode(examples))
            staged.record_sidecar(m.NEAR_PAIRS)

        rows = plan.settings.rows
        ids = special_ids(conversion.ids, samples.seen_ids, rows.pads_randomly)
        target = load_target(recipe.target)
        format = RowFormat(target, rows, ids.pad, ids.vocab_size, spool.has_images)
        splits = {name: self._write(executor, plan, name, format, spool) for name in plan.splits}
        manifest = m.Manifest(
            mindshard_version=VERSION,
            recipe=recipe,
            conventions=format.conventions(),
            special_ids=ids,
            counts=plan.counts,
            splits=splits,
            warnings=conversion.notices.warnings,
            remarks=conversion.notices.remarks,
            inputs=inputs,
            tokenizer_files=tokenizer_files,
            files=staged.files,
        )
        if config := conversion.request.train_config:
            from converters.pipeline.publish.train_yaml import stage_train_yaml

            stage_train_yaml(staged, config, manifest, samples.seen_ids)
        staged.finish(manifest, manifest.to_bytes(), holds_zero=bool(samples.seen_ids[0]))
        return manifest

    def _encode(self, executor: Executor, rejects: BinaryIO) -> tuple[Samples, Spool]:
        conversion, folder = self._conversion, self._destination.workspace.spool
        collector, spool = conversion.collector(conversion.inputs), SpoolBuilder()
        with closing(
            encode_inputs(conversion.job, conversion.inputs, folder, executor, self._progress)
        ) as chunks:
            for input_number, path, lines_before in chunks:
                _list(collector.add(input_number, spool.add(path), lines_before), rejects)
                conversion.refuse_malformed(collector.totals)  # at once, not after hours
        return collector.finish(), spool.finish()

    def _write(
        self, executor: Executor, plan: Plan, split: str, format: RowFormat, spool: Spool
    ) -> m.Split:
        staged, rows = self._staged, plan.splits[split]
        writer = SplitWriter(format, rows, spool, stages.write_settings(self._conversion.recipe))
        names = self._destination.shard_names(split, writer.shard_count)
        with self._progress.stage(f"Writing {split}", len(rows), "row") as advance_to:
            hashes = writer.write(staged.shard_paths(names), executor, advance_to)
        staged.record_shards(names, hashes)
        with staged.sidecar_path(m.sample_table_name(split)).open("wb") as file:
            np.save(file, plan.sample_table(split))
        staged.record_sidecar(m.sample_table_name(split))
        return plan.statistics(split, names)


def _list(entries: Iterable[Rejected], rejects: BinaryIO) -> None:
    rejects.writelines(msgspec.json.encode(entry) + b"\n" for entry in entries)
