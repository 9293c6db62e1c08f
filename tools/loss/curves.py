"""The figures of both frameworks on the same job: whether they agree, and their picture."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

# Differences of the loss are absolute, and the others are shares of the largest value.
TOLERANCES = {"loss": 1e-4, "grad_norm": 1e-4, "lr": 1e-6}
FIRST_TOLERANCE = 1e-5  # of the loss before any update


@dataclass
class Figures:
    """By step. A model that only runs forwards has only losses."""

    loss: list[float]
    grad_norm: list[float] = field(default_factory=list)
    lr: list[float] = field(default_factory=list)

    @classmethod
    def of(cls, steps: Iterable[tuple[Any, ...]]) -> "Figures":
        return cls(*map(list, zip(*steps, strict=True)))


@dataclass
class Curves:
    case: str
    mindformers: Figures
    pytorch: Figures

    def gaps(self, name: str = "loss") -> list[float]:
        theirs, ours = getattr(self.mindformers, name), getattr(self.pytorch, name)
        unit = 1 if name == "loss" else max(theirs, default=1)
        return [abs(a - b) / unit for a, b in zip(theirs, ours, strict=True)]

    @property
    def largest_gaps(self) -> dict[str, float]:
        return {name: float(np.max(gaps)) for name in TOLERANCES if (gaps := self.gaps(name))}

    @property
    def agree(self) -> bool:
        are_close = all(gap <= TOLERANCES[name] for name, gap in self.largest_gaps.items())
        return are_close and self.gaps()[0] <= FIRST_TOLERANCE


def plot(results: list[Curves], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(max(5, 2.2 * len(results)), 4.4), layout="constrained")
    grid = figure.subplots(
        2, len(results), sharex=True, sharey="row", squeeze=False, height_ratios=[2, 1]
    )
    last = len(results[0].gaps())
    steps = range(1, last + 1)
    for curves, top, bottom in zip(results, *grid, strict=True):
        top.plot(steps, curves.mindformers.loss, color="#0072b2", label="MindFormers")
        top.plot(steps, curves.pytorch.loss, "o", color="#e69f00", ms=4, label="PyTorch")
        top.set_title(curves.case, fontsize=10)
        bottom.plot(steps, curves.gaps(), ".", color="0.25")
        bottom.axhline(TOLERANCES["loss"], color="#d55e00", linewidth=1)
        bottom.set_yscale("symlog", linthresh=1e-7, linscale=0.6)
        bottom.set(xlabel="step", xticks=[1, *range(5, last + 1, 5)], yticks=[0, 1e-6, 1e-4])
        for axes in (top, bottom):
            axes.spines[["top", "right"]].set_visible(False)
    largest = max(curves.largest_gaps["loss"] for curves in results)
    grid[0, 0].set_ylabel("loss")
    grid[0, -1].legend(frameon=False, loc="lower left", fontsize=9)
    grid[1, 0].set(ylabel="difference", ylim=(-1e-7, max(2e-3, 3 * largest)))
    grid[1, 0].text(1, 1.7 * TOLERANCES["loss"], "tolerance", color="#d55e00", size=9)
    figure.savefig(path, dpi=100)
