"""What `compare_logs` returns, and `--json` prints."""

from typing import Literal

import msgspec

from converters.core.wording import counted
from converters.runs.comparing.thresholds import Check
from converters.runs.record import Cause


class LogSummary(msgspec.Struct, frozen=True):
    path: str
    writer: str
    first_step: int
    last_step: int
    uncompared_steps: int

    def __str__(self) -> str:
        steps = f"steps {self.first_step:,} to {self.last_step:,}"
        return f"{self.path}: {self.writer}, {steps}, {self.uncompared_steps:,} only here"


class Comparison(msgspec.Struct, frozen=True, kw_only=True):
    agree: bool
    first_difference: int | None  # None exactly when they agree
    difference: str | None  # what differs at that step
    cause: Cause | Literal["unknown"] | None  # None when they agree, or neither is a replay
    explanation: str | None
    remedy: str | None
    compared_steps: int
    largest_loss_difference: float | None  # NaN aside
    logs: list[LogSummary]
    checks: list[Check]
    warnings: list[str]
    remarks: list[str]

    @property
    def verdict(self) -> str:
        if not self.agree:
            return f"The runs DIFFER, first at step {self.first_difference:,}: {self.difference}."
        caveat = f", with {counted(len(self.warnings), 'warning')}" * bool(self.warnings)
        return f"The runs agree over {counted(self.compared_steps, 'compared step')}{caveat}."
