"""Sorts what a form did not use of a record into the harmless, and what needs a warning."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from converters.core.conversation import Item
from converters.core.notices import Notice, warning
from converters.core.recipe import Source
from converters.sources.conservation import Conservation
from converters.sources.fields import fold, folded, is_switch
from converters.sources.filters import Filter
from converters.sources.forms.answer_fields import REASONING
from converters.sources.forms.form import Fields, Form
from converters.sources.forms.seed_tasks import SEED_TASK_METADATA
from converters.sources.forms.turns import ROLE_KEYS, TurnReader, turn_keys
from converters.sources.leftovers import TURN, distinct_texts, is_metadata, is_prose, repeats

_USED_TWICE = warning(
    "used_twice",
    "{count} records have a text that their conversation has more often than they do.",
    "Name each field for one purpose only.",
)


class FieldUsage(NamedTuple):
    """Which form read an item, and what it did not use."""

    form: str
    unused: tuple[str, ...] = ()
    harmless: tuple[str, ...] = ()  # unused too: metadata, and what only repeats a message
    notes: tuple[Notice, ...] = ()
    optional: tuple[str, ...] = ()  # used, though the form does not need them
    grouped_by: str = ""  # a field that says the record goes on from the one before


class Accounting:
    """`named` has the user's own name for each slot of --field."""

    def __init__(self, source: Source, named: dict[str, str], turns: TurnReader) -> None:
        self._named, self._turns = named, turns
        self._paths = [fold(name) for name in named.values()]
        self.named_roots = {path.partition(".")[0] for path in self._paths} | set(self._paths)
        filters = [Filter(rule, len) for rule in source.filters]
        self.filtered = {rule.root for rule in filters}
        self._filter_paths = {rule.path for rule in filters if "*" not in rule.path}
        role_keys = *ROLE_KEYS, *turn_keys(source)[0]
        self.conservation = Conservation(turns.leftovers, role_keys, named.get("tools", "tools"))

    def usage(self, item: Item, form: Form, own: Fields, not_taken: Fields) -> FieldUsage:
        """`own` has the fields whose texts are still to be looked for."""
        leftovers = self._turns.leftovers
        for name, value in not_taken.items():
            if name in self._named:  # the user named it, but the form had no use for it
                leftovers.add({fold(self._named[name]): value})
            elif name.rstrip() not in self.filtered:
                leftovers.add(dict(self._beside_paths(name.rstrip(), value)))
            elif name in own and name not in self.named_roots:
                leftovers.explained.append(value)
        if own:
            lost, doubled = self.conservation.check(own, item)
            leftovers.add({path: lost[path] for path in lost if path not in self._filter_paths})
            self._turns.notes += [_USED_TWICE] * doubled
        unused, harmless, said = set[str](), set[str](), set[str]()
        for name, value in leftovers.found:
            is_label = name in form.metadata or (is_metadata_of(form, name) and not is_prose(value))
            is_setting = name.removeprefix(TURN) in REASONING and is_switch(str(value))
            is_harmless = (
                is_label or is_setting or repeats(name, value, said := said or distinct_texts(item))
            )
            (harmless if is_harmless else unused).add(name)
        names = tuple(sorted(unused)), tuple(sorted(harmless - unused))
        return FieldUsage(form.name, *names, tuple(dict.fromkeys(self._turns.notes)))

    def _beside_paths(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        """What of a field no --field has named: all of it, nothing, or its other members."""
        if not any(f"{path}.".startswith(f"{name}.") for path in self._paths):
            yield name, value
        elif name not in self._paths and isinstance(value, dict):
            for member, inner in folded(value).items():
                yield from self._beside_paths(f"{name}.{member}", inner)


def is_metadata_of(form: Form, name: str) -> bool:
    is_own = name in form.metadata or name in SEED_TASK_METADATA
    return is_own or (is_metadata(name) and name not in form.not_metadata)
