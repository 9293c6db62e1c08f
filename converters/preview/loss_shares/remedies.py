"""Changes that bring the shares of the loss to those of the tokens. Each is tried on the rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from converters.core.recipe import Recipe
from converters.core.seeds import random_state
from converters.layouts.balancing import Pieces, balanced_bins
from converters.layouts.base import Layout
from converters.layouts.targets import PACKED
from converters.preview.loss_shares.segments import Segments
from converters.preview.loss_shares.weights import (
    Steps,
    rows_averaged,
    shares_of_loss,
    shares_of_tokens,
    step_shape,
)
from converters.trainers.job import TrainingJob
from converters.trainers.rules import packing_obstacles
from converters.trainers.step.batching import Batching

_CLOSE = 0.015
# In a small set, the order matters. So it is shuffled several times, and the worst counts.
_ROWS_TRIED, _MOST_SHUFFLES = 20_000, 10
_COUNT_TOKENS = ("Llama", "ChatGLM2")  # the legacy models that take calculate_per_token_loss


@dataclass(frozen=True)
class Trials:
    segments: Segments
    steps: Steps
    recipe: Recipe
    layout: Layout
    has_images: bool
    job: TrainingJob | None
    batching: Batching | None

    def remedies(self) -> list[str]:
        tried = [*self._balanced_rows(), *self._whole_steps(), *self._larger_batches()]
        return [
            f"{change} would leave about {100 * gap:.1f} points."
            for change, gap in tried
            if gap <= _CLOSE
        ]

    def _balanced_rows(self) -> Iterator[tuple[str, float]]:
        recipe, old = self.recipe, self.segments
        if self.layout.is_packed:
            can_change = recipe.pack != "balanced" and not recipe.pack_split
            change = "--pack balanced"
        else:
            is_causal = "documents" in self.layout.holds
            is_hindered = self.job and any(packing_obstacles(self.job, recipe.seq_length))
            can_change = is_causal and not (is_hindered or self.has_images or recipe.compat)
            can_change &= recipe.padding == "right"
            change = f"--target {PACKED} --pack balanced" + ", for an mcore model," * (not self.job)
        if not can_change:
            return
        pieces = Pieces(old.size.clip(max=recipe.seq_length), old.trained, old.source)
        new = replace(
            old, row=balanced_bins(pieces, recipe.seq_length, recipe.pack_slots - 1, recipe.seed)
        )
        yield change, _gap_when_shuffled(new, self.batching)

    def _whole_steps(self) -> Iterator[tuple[str, float]]:
        job, batching = self.job, self.batching
        if job and batching and batching.averaging == "micro-batch" and _can_count_tokens(job):
            loss = shares_of_loss(self.segments, self.steps, replace(batching, averaging="token"))
            gap = np.abs(loss - shares_of_tokens(self.segments, self.steps)).max()
            yield "calculate_per_token_loss: True, at the top of the YAML,", gap

    def _larger_batches(self) -> Iterator[tuple[str, float]]:
        """The least change that is enough."""
        job, batching = self.job, self.batching
        needs_one_row = self.layout.is_packed and not (job and job.trainer == "pynative")
        if needs_one_row and batching and batching.averaging == "rank":
            return
        is_shuffled = not batching or batching.order.shuffle
        for factor in (1, 2, 4, 8, 16, 32, 64)[is_shuffled:]:
            if (gap := _gap_when_shuffled(self.segments, batching, factor)) > _CLOSE:
                continue
            rows = factor * (rows_averaged(batching) if batching else 1)
            if not (job and batching):
                change = f"A job that averages over {rows} shuffled rows at once"
            elif factor == 1:
                change = "shuffle: True in the YAML's loader"
            else:
                change = _larger_batch(job, batching, factor, needs_one_row)
                change += "" if is_shuffled else ", with shuffle: True in the YAML's loader,"
            yield change, gap
            return


def _larger_batch(job: TrainingJob, batching: Batching, factor: int, needs_one_row: bool) -> str:
    if needs_one_row:
        return f"A job on {factor * batching.ranks} data-parallel ranks"
    if job.trainer == "graph":
        return f"runner_config.batch_size: {factor * job.batch_size}"
    whole = factor * int(np.prod(step_shape(batching)))
    return f"local_batch_size: {factor * job.batch_size} and global_batch_size: {whole}"


def _can_count_tokens(job: TrainingJob) -> bool:
    """MindFormers refuses calculate_per_token_loss beside any other cut of a micro-batch."""
    parts = (
        job.ranks.sequence_parts,
        job.content.get("micro_batch_interleave_num"),
        job.model_settings.get("chunk_loss_num"),
    )
    is_known = job.family == "mcore" or job.model.type.startswith(_COUNT_TOKENS)
    return is_known and all(count in (None, 0, 1) for count in parts)


def _gap_when_shuffled(segments: Segments, batching: Batching | None, factor: int = 1) -> float:
    """With batches that are `factor` times as large. Infinite if the rows fill no step."""
    micro_batches, ranks, size = step_shape(batching) if batching else (1, 1, 1)
    rows, per_step = int(segments.row.max()) + 1, micro_batches * ranks * size * factor
    if rows < per_step:
        return np.inf
    random, gaps = random_state(0, "trial"), []
    for _ in range(min(_MOST_SHUFFLES, -(-_ROWS_TRIED // rows))):
        order = random.permutation(rows)[: rows - rows % per_step]
        steps = order.reshape(-1, micro_batches, ranks, size * factor)
        loss = shares_of_loss(segments, steps, batching)
        gaps.append(np.abs(loss - shares_of_tokens(segments, steps)).max())
    return float(max(gaps))
