"""What a container needs to know, beside its file."""

from collections.abc import Callable
from dataclasses import dataclass

from converters.core.errors import MalformedRecord
from converters.core.recipe import Source
from converters.sources.tally import Tally


@dataclass(frozen=True)
class Reading:
    source: Source
    tally: Tally
    check_header: Callable[[list[str]], None]  # raises MalformedRecord, which says why
    may_read: Callable[[str], bool]  # whether a form, a named field or a filter may need a column
    token_columns: Callable[[list[str]], list[str]]  # if a table is tokenised
    is_transformed: bool = False

    def fault_of(self, names: list[str]) -> str | None:
        """Why records with these fields cannot be read."""
        try:
            self.check_header(names)
        except MalformedRecord as fault:
            return str(fault)
        return None

    def knows(self, names: list[str]) -> bool:
        return self.fault_of(names) is None

    def needed(self, columns: list[str]) -> list[str]:
        tokens = self.token_columns(columns)
        return [c for c in columns if self.is_transformed or c in tokens or self.may_read(c)]
