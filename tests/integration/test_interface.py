"""The released interface. A later release may add to it, but takes nothing away.

released_interface.json was recorded with commit 855a1da, by running this file as a module. At a
release, record it again only once this test passes.
"""

import inspect
import json
import sys
from importlib import import_module
from pathlib import Path

import click
import msgspec
import pytest
from torch.utils.data import DataLoader

from converters import belle
from converters.cli.main import main
from converters.core.keywords import Settings
from converters.core.manifest import Manifest
from converters.core.recipe import Recipe, Source
from converters.readers import ShardSampler
from converters.readers.mindspore import make_dataset
from converters.readers.pytorch import _LoaderOptions, make_loader
from converters.runs.replaying.api import _ReplaySettings, replay
from tests.support import ROOT, chat

RECORDED = Path(__file__).with_name("released_interface.json")
MODULES = ["", ".belle", ".lightning", ".readers", ".readers.pytorch", ".readers.mindspore"]
MODULES += [".runs"]
# These defaults became None, so that a value which disagrees with `train_config` can be told from
# one that was left out. That is no break: a call that omits them does what it did, which
# `test_a_keyword_that_is_left_out_means_what_it_did` shows. Only a value that was ignored raises.
LEFT_OUT_MEANS = {"shuffle": False, "seed": 0, "trainer": "graph", "drop_last": True}


def parameters(function):
    """For each: its place if it can be given by position, and its default."""
    found = {
        name: {
            "place": place if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else None,
            "kind": parameter.kind.name,
            "default": "required" if parameter.default is parameter.empty else parameter.default,
        }
        for place, (name, parameter) in enumerate(inspect.signature(function).parameters.items())
    }
    if {"train_config", "shuffle"} <= found.keys():
        for name in found.keys() & LEFT_OUT_MEANS:
            if found[name]["default"] is None:
                found[name]["default"] = LEFT_OUT_MEANS[name]
    return found


def python_names():
    found = {}
    for module in (import_module(f"converters{suffix}") for suffix in MODULES):
        for name in module.__all__:
            value, title = getattr(module, name), f"{module.__name__}.{name}"
            found[title] = parameters(value) if inspect.isfunction(value) else {}
            for member, method in vars(value).items() if inspect.isclass(value) else ():
                if not member.startswith("_") or (member.endswith("__") and callable(method)):
                    is_function = inspect.isfunction(method)
                    found[f"{title}.{member}"] = parameters(method) if is_function else {}
    return found


def flags(command):
    context, found = click.Context(command), {}
    for parameter in command.params:
        default = parameter.get_default(context)
        found[parameter.opts[0]] = {
            "default": default if isinstance(default, str | int) else None,
            "is_flag": getattr(parameter, "is_flag", False),
            "multiple": parameter.multiple or parameter.nargs < 0,
            "choices": dict.fromkeys(getattr(parameter.type, "choices", ())),
            "required": parameter.required,
        }
    return found


def commands():
    context = click.Context(main)
    named = {name: main.get_command(context, name) for name in main.list_commands(context)}
    return {name: flags(command) for name, command in (named | {"belle": belle.main}).items()}


def keys():
    """`convert` takes a recipe's keys as keywords, and returns a manifest."""
    _, types = msgspec.json.schema_components([Recipe, Manifest])
    return {
        name: {key: entry.get("default") for key, entry in schema["properties"].items()}
        for name, schema in types.items()
    }


PARTS = {"python": python_names, "commands": commands, "keys": keys}


def lost(released, present, path=""):
    if not (isinstance(released, dict) and isinstance(present, dict)):
        return [] if released == present else [f"{path}: was {released!r}, is {present!r}"]
    return [
        problem
        for key, value in released.items()
        for problem in lost(value, present.get(key, "absent"), f"{path} {key}")
    ]


@pytest.mark.parametrize("part", PARTS)
def test_nothing_released_is_lost(part):
    present = json.loads(json.dumps(PARTS[part]()))
    assert lost(json.loads(RECORDED.read_bytes())[part], present) == []


def test_nothing_new_is_required():
    released = json.loads(RECORDED.read_bytes())
    for part, present in (("python", python_names()), ("commands", commands())):
        for name, known in released[part].items():
            for new in present[name].keys() - known.keys():
                entry = present[name][new]
                assert not entry.get("required") and entry["default"] != "required", (name, new)


def test_a_keyword_that_is_left_out_means_what_it_did(converted):
    folder = converted([chat("问" * count, "答") for count in range(1, 8)]).folder

    def batches(**keywords):
        loaded = make_loader(folder, 2, epoch=1, **keywords)
        made = make_dataset(folder, 2, epoch=1, **keywords).create_dict_iterator(1, True)
        return [batch["input_ids"].tolist() for batch in (*loaded, *made)]

    assert batches() == batches(**LEFT_OUT_MEANS)
    assert batches(shuffle=True) == batches(**LEFT_OUT_MEANS | {"shuffle": True})
    state = ShardSampler(7).state_dict()
    assert (state["shuffle"], state["seed"], state["trainer"]) == (False, 0, "graph")


def test_type_checkers_know_every_keyword():
    recipe_keys = {*Recipe.__struct_fields__, *Source.__struct_fields__} - {"python"}
    assert Settings.__annotations__.keys() == recipe_keys
    set_by_us = {"dataset", "sampler", "batch_sampler", *parameters(make_loader)}
    assert _LoaderOptions.__annotations__.keys() == parameters(DataLoader).keys() - set_by_us
    named = {"path", "train_config", "model", "output", "split"}
    assert _ReplaySettings.__annotations__.keys() == parameters(replay).keys() - named


def test_the_reference_page_has_every_public_name():
    page = (ROOT / "docs/python.md").read_text("utf-8")
    names = [name for end in MODULES for name in import_module(f"converters{end}").__all__]
    assert [name for name in names if f"`{name}" not in page] == []


def test_a_loss_is_noticed():
    released = {"f": {"seed": {"default": 0}, "rank": {"default": None}}}
    assert lost(released, {"f": {"seed": {"default": 1}, "new": {}}}) == [
        " f seed default: was 0, is 1",
        " f rank: was {'default': None}, is 'absent'",
    ]


if __name__ == "__main__":
    lines = (
        f' "{part}": {{\n'
        + ",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in read().items())
        + "\n }"
        for part, read in PARTS.items()
    )
    sys.stdout.write("{\n" + ",\n".join(lines) + "\n}\n")
