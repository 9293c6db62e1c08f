"""A run's figures step by step, whoever wrote them."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from converters.core.notices import Notice
from converters.runs.record import MistakenRun, ReplayHeading

Floats = NDArray[np.float64]
Steps = NDArray[np.int64]
Mask = NDArray[np.bool_]

# A figure that a line does not give. NaN is one that it gives, and so is infinity, read as NaN.
ABSENT = -math.inf
# The columns in which a reader returns its lines.
STEP, LOSS, LM_LOSS, GRAD_NORM, LR, OVERFLOW = COLUMNS = range(6)


class Writer(NamedTuple):
    name: str
    logs_means: bool = False  # of the losses since the line before
    # 1 where a line has the next step's rate. If releases differ, the usual one comes first.
    lr_leads: tuple[int, ...] = (0,)
    lr_rounding: float = 0.0
    logs_language_loss: bool = False  # without the MoE and MTP losses


GRAPH = Writer("MindFormers' graph trainer")
PYNATIVE = Writer("MindFormers' PyNative trainer", lr_leads=(1,), logs_language_loss=True)
MEGATRON = Writer("Megatron or MindSpeed-LLM", True, (1, 0), logs_language_loss=True)
TRAINER = Writer("transformers' Trainer", True, (0, 1))
LLAMA_FACTORY = Writer("LLaMA-Factory", True, (0, 1))
SWIFT = Writer("ms-swift", True, (0, 1), lr_rounding=5e-9)
JSON_LINES = Writer("JSON Lines", lr_leads=(0, 1))
REPLAY = Writer("replay")


@dataclass(frozen=True)
class Log:
    """One entry for each line, by rising step. Its norm and rate are those of one step."""

    name: str
    writer: Writer
    steps: Steps
    spans: Steps  # of how many steps, up to this one, the loss is the mean
    loss: Floats
    lm_loss: Floats
    grad_norm: Floats
    lr: Floats
    overflows: Steps
    heading: ReplayHeading | None = None
    mistakes: list[MistakenRun] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)

    def only(self, kept: Mask) -> "Log":
        names = ("steps", "spans", "loss", "lm_loss", "grad_norm", "lr")
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

    def up_to(self, step: int) -> "Log":
        return self.only(self.steps <= step)


def is_given(figures: Floats) -> Mask:
    return np.not_equal(figures, ABSENT)


def rounding_of(figures: Floats) -> float:
    """Half of the last decimal place. No trainer prints fewer than three."""
    sample = figures[np.isfinite(figures)][:1000]
    places = (n for n in range(3, 8) if np.array_equal(sample.round(n), sample))
    return 0.5 / 10.0 ** next(places, 8)
