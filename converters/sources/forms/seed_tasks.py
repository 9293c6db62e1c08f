"""BELLE's seed tasks: one instruction, with an input and an output in each of `instances`."""

from collections.abc import Collection

from converters.sources.fields import as_list, as_object, with_namesakes_aside
from converters.sources.forms.form import Fields
from converters.sources.leftovers import Leftovers

SEED_TASK_METADATA = ("is_classification",)


def is_seed_task(names: Collection[str]) -> bool:
    return "instances" in names and "instruction" in names and "output" not in names


def instances_of(fields: Fields, leftovers: Leftovers) -> list[Fields]:
    """Each is a record, which is then read by its own form."""
    instances = as_list("instances", fields.pop("instances"))
    own = [leftovers.fields_of(as_object("instances", entry)) for entry in instances]
    return [with_namesakes_aside(fields, entry) for entry in own] or [fields]
