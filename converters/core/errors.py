"""What can go wrong, from a whole run down to one record."""

from converters.core.notices import Notice


class MindshardError(ValueError):
    """Bad input or usage. The message says where, and what to do."""


class MalformedRecord(Exception):
    """One record cannot be understood. It stops the run unless bad records are skipped."""


class DroppedRecord(Exception):
    """One valid record gives no row. It is counted under `reason` and never stops the run."""

    def __init__(self, reason: Notice, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
