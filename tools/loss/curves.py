"""The losses of both frameworks on the same batches: whether they agree, and their picture."""

from dataclasses import dataclass
from pathlib import Path


@dataclass
class Curves:
    case: str
    steps_per_epoch: int
    mindformers: list[float]
    transformers: list[float]
    first_tolerance: float
    tolerance: float

    @property
    def gaps(self) -> list[float]:
        return [abs(a - b) for a, b in zip(self.mindformers, self.transformers, strict=True)]

    @property
    def agree(self) -> bool:
        gaps = self.gaps
        return gaps[0] <= self.first_tolerance and all(gap <= self.tolerance for gap in gaps)


def plot(results: list[Curves], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(max(5, 2.2 * len(results)), 4.4), layout="constrained")
    grid = figure.subplots(
        2, len(results), sharex=True, sharey="row", squeeze=False, height_ratios=[2, 1]
    )
    last = len(results[0].gaps)
    steps = range(1, last + 1)
    for curves, top, bottom in zip(results, *grid, strict=True):
        top.plot(steps, curves.mindformers, color="#0072b2", label="MindFormers")
        top.plot(steps, curves.transformers, "o", color="#e69f00", ms=4, label="transformers")
        top.set_title(curves.case.replace("-pad-is-eos", ", pad = EOS"), fontsize=10)
        bottom.plot(steps, curves.gaps, ".", color="0.25")
        bottom.axhline(curves.tolerance, color="#d55e00", linewidth=1)
        bottom.set_yscale("symlog", linthresh=1e-7, linscale=0.6)
        bottom.set(xlabel="step", xticks=[1, *range(5, last + 1, 5)], yticks=[0, 1e-6, 1e-3])
        boundary = curves.steps_per_epoch + 0.5
        for axes in (top, bottom):
            axes.axvline(boundary, color="0.75", linewidth=1, linestyle=":")
            axes.spines[["top", "right"]].set_visible(False)
        place = top.get_xaxis_transform()
        top.text(boundary + 0.4, 0.95, "epoch 2", color="0.45", size=9, transform=place)
    largest = max(gap for curves in results for gap in curves.gaps)
    grid[0, 0].set_ylabel("loss")
    grid[0, -1].legend(frameon=False, loc="lower left", fontsize=9)
    grid[1, 0].set(ylabel="difference", ylim=(-1e-7, max(2e-2, 3 * largest)))
    grid[1, 0].text(1, 1.7 * results[0].tolerance, "tolerance", color="#d55e00", size=9)
    figure.savefig(path, dpi=100)
