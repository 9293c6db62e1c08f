"""A form is a named shape of record: the fields that tell it, and the fields that it may use."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from converters.core.conversation import Item
from converters.sources.forms.turns import TurnReader
from converters.sources.leftovers import Leftovers

Fields = dict[str, Any]  # those that are present, under folded names


@dataclass(frozen=True)
class Form:
    """`read` gets only the fields that the form declares, and takes out those that it uses."""

    name: str
    needs: tuple[str, ...]
    read: Callable[[Fields, TurnReader], Item]
    may_use: tuple[str, ...] = ()
    not_beside: tuple[str, ...] = ()  # fields that would make it a wrong guess
    allows: Callable[[str], bool] | None = None  # if it is wrong beside any other field but these
    metadata: tuple[str, ...] = ()  # of this form alone
    # Gets the names of the null fields, and the other fields, of any record that has `needs`.
    check_nulls: Callable[[list[str], Fields], None] | None = None

    def fits(self, names: Collection[str]) -> bool:
        others = set(names).difference(self.needs)
        return (
            all(name in names for name in self.needs)
            and others.isdisjoint(self.not_beside)
            and (self.allows is None or all(map(self.allows, others)))
        )

    def used(self, names: Collection[str]) -> list[str]:
        return [name for name in names if name in self.needs or name in self.may_use]


@dataclass(frozen=True)
class Bundle:
    """A record that holds several. Each that `unpack` gives is then read by its own form."""

    needs: tuple[str, ...]
    gives: tuple[str, ...]  # a record that has one of these fields already is no bundle
    unpack: Callable[[Fields, Leftovers], list[Fields]]
    metadata: tuple[str, ...] = ()

    def fits(self, fields: Fields) -> bool:
        for name in self.needs:  # faster than `all`, and asked of many records
            if name not in fields:
                return False
        return fields.keys().isdisjoint(self.gives)
