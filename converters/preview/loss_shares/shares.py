"""Each source's share of the loss, in a stored set or in a plan.

A loss is a sum of weighted tokens. A source's share is the part of all weights that its tokens get.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import msgspec
import numpy as np

from converters.core.arrays import FloatVector, IntVector
from converters.core.errors import MindshardError
from converters.core.manifest import Split
from converters.core.recipe import Recipe
from converters.core.wording import counted
from converters.layouts.base import Layout
from converters.pipeline.plan.planner import Plan
from converters.preview.loss_shares.remedies import Trials
from converters.preview.loss_shares.segments import Segments, planned_segments, stored_segments
from converters.preview.loss_shares.weights import (
    NO_ROW,
    Steps,
    rows_averaged,
    shares_of_loss,
    shares_of_tokens,
    spread_over,
    steps_of,
)
from converters.readers.shards import Shards
from converters.readers.steps import StepRows
from converters.trainers.config import read_training_job
from converters.trainers.finishing import TRAIN_YAML, is_finished_yaml
from converters.trainers.job import TrainingJob
from converters.trainers.step.batching import Batching, read_batching

_FAR = 0.02
_MOST_BYTES, _MOST_ROWS = 256 << 20, 40_000  # of a larger set, only some steps are read
_BY_ROW = "The shares of the loss assume that each row is averaged by itself."
_CHANGES_WEIGHTS = ("grouping_assumed", "averaging_not_followed")


class LossShares(msgspec.Struct, frozen=True):
    by_source: list[float]
    basis: str  # the averaging that they are for
    advice: list[str]  # if they are far from the shares of the trained tokens


@dataclass(frozen=True)
class _TrainSplit:
    totals: Split
    source_names: list[str]
    recipe: Recipe
    layout: Layout
    has_images: bool
    most_rows: int
    segments_of: Callable[[IntVector], Segments]


def stored_loss_shares(shards: Shards) -> LossShares | None:
    """Under the averaging of the set's own train.yaml, if it has one."""
    if not (shards.output and (layout := shards.row_layout) and shards.split == "train"):
        return None
    manifest, config = shards.output.manifest, shards.output.sidecar(TRAIN_YAML)
    if not _is_mixed(totals := manifest.splits["train"], layout):
        return None
    names = [source.name for source in manifest.counts.sources]
    most = int(np.clip(_MOST_BYTES / shards.stored_sizes().mean(), 1, _MOST_ROWS))
    read, has_images = partial(stored_segments, shards), "images" in shards.names
    split = _TrainSplit(totals, names, manifest.recipe, layout, has_images, most, read)
    return _shares(split, partial(read_training_job, config) if is_finished_yaml(config) else None)


def planned_loss_shares(
    plan: Plan, recipe: Recipe, read_job: Callable[[], TrainingJob] | None
) -> LossShares | None:
    """Under --pack-split, only the labels tell how many tokens each piece of a sample trains."""
    if recipe.pack_split:
        return None
    if not _is_mixed(totals := plan.statistics("train", []), plan.settings.layout):
        return None
    names, has_images = plan.settings.source_names, bool(plan.samples.table["image_bytes"].any())
    read = partial(planned_segments, plan)
    split = _TrainSplit(totals, names, recipe, plan.settings.layout, has_images, _MOST_ROWS, read)
    return _shares(split, read_job)


def _is_mixed(totals: Split, layout: Layout) -> bool:
    """The loss of preference pairs is no average over tokens."""
    sources = sum(share.samples > 0 for share in totals.sources)
    return sources > 1 and layout.sequences_per_sample == 1


def _shares(split: _TrainSplit, read_job: Callable[[], TrainingJob] | None) -> LossShares:
    rows, job, batching = split.totals.rows, None, None
    steps: Steps = spread_over(rows, split.most_rows).reshape(-1, 1, 1, 1).astype(np.int64)
    basis = f"{_BY_ROW} For those of your job, convert with --train-config."
    if read_job:
        try:
            batching = read_batching(job := read_job(), rows, None)
            steps, basis = steps_of(StepRows(rows, batching), split.most_rows), _basis(batching)
        except MindshardError as error:
            batching, basis = None, f"{_BY_ROW} {error}"
    is_row = steps != NO_ROW
    read, steps[is_row] = np.unique(steps[is_row], return_inverse=True)
    segments = split.segments_of(read)
    loss, of_read = shares_of_loss(segments, steps, batching), shares_of_tokens(segments, steps)
    trained = np.array([share.trained_tokens for share in split.totals.sources])
    wanted: FloatVector = trained / trained.sum()
    taken = min(batching.total_steps, batching.steps_per_epoch) if batching else rows
    if len(steps) < taken:
        basis += f" They are estimated from {counted(len(read), 'row')}."
        if not batching or taken == batching.steps_per_epoch:  # take out the luck of the draw
            loss, of_read = (loss + wanted - of_read).clip(0), wanted
    advice = []
    if (gaps := np.abs(loss - wanted)).max() >= _FAR:
        worst = int(gaps.argmax())
        advice.append(
            f"{split.source_names[worst]} has {wanted[worst]:.1%} of the trained tokens, but gets "
            f"{loss[worst]:.1%} of the loss: {100 * gaps[worst]:.1f} points apart."
        )
        if np.abs(of_read - wanted).max() >= _FAR / 2:
            advice.append(
                "The job does not read all rows equally often. Train for whole epochs, on a set "
                "of many steps."
            )
        if np.abs(loss - of_read).max() >= _FAR / 2:
            trials = Trials(
                segments, steps, split.recipe, split.layout, split.has_images, job, batching
            )
            advice += trials.remedies() or [
                "No packing or batch size that was tried closes that gap. To move a share of the "
                "loss, change that source's `weight`."
            ]
    return LossShares(loss.tolist(), basis, advice)


def _basis(batching: Batching) -> str:
    return " ".join(
        [
            f"The shares of the loss are for your job on {counted(batching.ranks, 'rank')}, which "
            f"averages over {counted(rows_averaged(batching), 'row')} at once.",
            *(limit.text for limit in batching.limits if limit.code in _CHANGES_WEIGHTS),
        ]
    )
