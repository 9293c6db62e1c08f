"""How a job evaluates during training, and what its figure then means.

The graph trainer calls the model with `training` off, and hands the result to each metric. It
names the columns by the training dataset's `construct_args_key`, never by the evaluation's own.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from converters.core.notices import Notice, warning
from converters.core.wording import counted
from converters.trainers.config import read_sections, training_job
from converters.trainers.job import TrainingJob

PERPLEXITY = "PerplexityMetric"
REPLAY = "Get the loss of a saved checkpoint with `mindshard replay --split validation`."
_GENERATING_METRICS = ("ADGENMetric", "EmF1Metric")
_PLACEHOLDER = re.compile(r"^\W*path[/_]|[{<]")  # as shipped: /path/to/dev.json
_PATH_KEYS = ("dataset_dir", "dataset_files", "data_files", "path")

_PIPELINE = warning(
    "evaluation-pipeline",
    "With pipeline_stage above 1, the evaluation of MindFormers 1.5 and earlier counts the prompts "
    "and the padding, and not the answers.",
    "Use MindFormers 1.6 or later. Or set do_eval: False, and use `mindshard replay --split "
    "validation`.",
)
_NEVER_DUE = warning(
    "evaluation-interval",
    "do_eval is on, but both intervals are negative, so the job never evaluates.",
    "Set eval_step_interval to a number of steps.",
)


class _Runner(msgspec.Struct):
    sink_mode: Any = True


class _Keys(msgspec.Struct):
    do_eval: Any = False
    eval_step_interval: Any = None
    eval_epoch_interval: Any = None
    eval_dataset: dict[str, Any] = {}
    metric: Any = None
    runner_config: _Runner = msgspec.field(default_factory=_Runner)


@dataclass(frozen=True)
class Evaluation:
    job: TrainingJob  # as it trains
    keys: _Keys

    @classmethod
    def of(cls, job: TrainingJob) -> "Evaluation":
        return cls(job, read_sections(job, _Keys))

    @property
    def is_on(self) -> bool:
        """The PyNative trainer has no switch, so there a dataset shows the wish too."""
        return bool(self.keys.do_eval or (self.job.trainer != "graph" and self.keys.eval_dataset))

    @property
    def metrics(self) -> list[str]:
        given = self.keys.metric if isinstance(self.keys.metric, list) else [self.keys.metric]
        return [str(one["type"]) for one in given if isinstance(one, dict) and "type" in one]

    @property
    def generates(self) -> bool:
        """Whether it continues each row as a prompt, and compares the text with the labels."""
        return any(name in _GENERATING_METRICS for name in self.metrics)

    @property
    def measures_loss(self) -> bool:
        return PERPLEXITY in (self.metrics or [PERPLEXITY]) and not self.generates

    @property
    def named_paths(self) -> list[Path]:
        """The data that `eval_dataset` names, whether or not it exists here."""
        return named_paths(self.keys.eval_dataset.get("data_loader"))

    @property
    def reader(self) -> TrainingJob | None:
        """The job with `eval_dataset` for its dataset, if that has a loader."""
        if not self.keys.eval_dataset.get("data_loader"):
            return None
        job = training_job(self.job.content, self.job.path, "validation")
        names = self.job.dataset.construct_args_key
        dataset = msgspec.structs.replace(job.dataset, construct_args_key=names, seed=None)
        return replace(job, dataset=dataset)

    @property
    def obstacle(self) -> str | None:
        """Why no rows can give this job a true loss."""
        job = self.job
        if job.trainer != "graph":
            return "The PyNative trainer never evaluates."
        if job.compares:
            return "MindFormers has no metric for preference pairs."
        if job.forward.evaluates_to == "logits":
            return "In evaluation an mcore model returns only logits, on which the metric fails."
        if job.forward.evaluates_to == "every position":
            return (
                f"In evaluation {job.model.type} adds 1 to its mask. Except in a pipeline of "
                "MindFormers 1.3, the loss then counts the prompts and the padding too."
            )
        if self._has_pipeline and job.ends_with_1_5:
            return (
                f"With pipeline_stage above 1, the evaluation of {job.model.type} counts the "
                "prompts and the padding, and not the answers."
            )
        return None

    def warnings(self) -> Iterator[Notice]:
        if self._has_pipeline:
            yield _PIPELINE
        steps, epochs = self.keys.eval_step_interval or 100, self.keys.eval_epoch_interval or -1
        if all(isinstance(interval, int) and interval < 0 for interval in (steps, epochs)):
            yield _NEVER_DUE

    @property
    def _has_pipeline(self) -> bool:
        return self.job.ranks.are_split_by_strategy and self.job.ranks.pipeline_stages > 1

    @property
    def takes_short_batch(self) -> bool:
        """Sink mode fixes the shape of a batch, and a strategy must be able to divide it."""
        return not (self.keys.runner_config.sink_mode or self.job.ranks.are_split_by_strategy)

    @property
    def batch_size(self) -> int:
        """On one rank. Evaluation has no micro-batches."""
        ranks = self.job.ranks
        return self.job.batch_size * ranks.batch_factor // ranks.micro_batches

    @property
    def shares(self) -> int:
        """Among how many ranks the dataset divides the rows, as far as the YAML tells."""
        ranks = self.job.ranks
        is_divided = ranks.are_split_by_strategy and ranks.batch_factor == ranks.micro_batches
        return ranks.data_parallel if is_divided else 1

    def batches(self, rows: int, drops_remainder: bool) -> tuple[int, int]:
        """How many each rank gets, and the rows left over. Ranks are evened out with repeats."""
        whole, rest = divmod(-(-rows // self.shares), self.batch_size)
        if not drops_remainder:
            return whole + bool(rest), 0
        return whole, max(0, rows - whole * self.batch_size * self.shares)

    def meaning(self, rows: int, drops_remainder: bool) -> str:
        batches, left_over = self.batches(rows, drops_remainder)
        text = (
            f"{PERPLEXITY}'s loss is the mean over {batches:,} batch{'es' * (batches != 1)} of "
            f"{counted(self.batch_size, 'row')}, each batch giving the mean loss of its trained "
            "tokens."
        )
        if self.shares > 1:
            text += f" Each of the {self.shares} data ranks reads its own share of the rows."
        if left_over:
            text += f" It skips {left_over:,} of the {rows:,} rows, which do not fill a batch."
        return text


def named_paths(loader: Any) -> list[Path]:
    given = [loader.get(key) for key in _PATH_KEYS] if isinstance(loader, dict) else []
    names = [str(n) for one in given for n in (one if isinstance(one, list) else [one]) if n]
    return [
        Path(os.path.abspath(name))
        for name in names
        if os.path.exists(name) or not _PLACEHOLDER.search(name)
    ]
