"""A form is a named shape of record: the fields that tell it, and the fields that it may use."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from converters.core.conversation import Item

if TYPE_CHECKING:
    from converters.sources.forms.turns import TurnReader

Fields = dict[str, Any]  # those that are present, under folded names


@dataclass(frozen=True)
class Form:
    """`read` gets only the fields that the form declares, and takes out those that it uses."""

    name: str
    needs: tuple[str, ...]
    read: Callable[[Fields, "TurnReader"], Item]
    may_use: tuple[str, ...] = ()
    not_beside: tuple[str, ...] = ()  # fields that would make it a wrong guess
    allows: Callable[[str], bool] | None = None  # if it is wrong beside any other field but these
    metadata: tuple[str, ...] = ()  # of this form alone
    not_metadata: tuple[str, ...] = ()  # in this form, though they are in others

    def fits(self, names: Collection[str]) -> bool:
        others = set(names).difference(self.needs)
        return (
            all(name in names for name in self.needs)
            and others.isdisjoint(self.not_beside)
            and (self.allows is None or all(map(self.allows, others)))
        )

    def used(self, names: Collection[str]) -> list[str]:
        return [name for name in names if name in self.needs or name in self.may_use]
