"""From the arguments of `convert`, and maybe a recipe file, to one checked recipe."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from converters.core.errors import MindshardError
from converters.core.files.addresses import refuse_addresses
from converters.core.files.typed_yaml import checked, parse_yaml
from converters.core.manifest import MANIFEST, is_manifest
from converters.core.notices import Notices
from converters.core.recipe import DEFAULT_RECIPE, HUB_PREFIX, SET_BY_THE_RECORD, Recipe, Source
from converters.layouts.registry import check_settings
from converters.layouts.targets import load_target
from converters.pipeline.stages import mock_settings, objective_of, row_settings
from converters.sets.manifests import read_output
from converters.sources.dataset_info import sources_of
from converters.sources.fields import fold
from converters.sources.filters import Filter
from converters.sources.forms.named import NAMED
from converters.sources.forms.table import FORM_NAMES
from converters.sources.forms.tokenised import TOKENISED
from converters.sources.inputs import BaseInput, Transform, find_inputs, refuse_remote_sources
from converters.sources.rewriting import Rewriter

_ORIGINS = ("path", "hub", "mock", "python")


@dataclass
class Request:
    recipe: Recipe
    base: Path  # which the recipe's paths are relative to
    objects: dict[int, Any]
    transform: Transform | None = None
    notices: Notices = field(default_factory=Notices)

    @property
    def train_config(self) -> Path | None:
        name = self.recipe.train_config
        return self.base / Path(name).expanduser() if name else None

    def inputs(self) -> list[BaseInput]:
        mock = mock_settings(self.recipe)
        found = find_inputs(self.recipe.sources, self.base, self.objects, mock, self.notices)
        return [entry.transformed(self.transform) for entry in found] if self.transform else found


def build_request(inputs: Any, recipe: Any, settings: dict[str, Any]) -> Request:
    """Settings override the recipe. Inputs replace its sources, and are read like the first."""
    refuse_addresses(recipe, *inputs if isinstance(inputs, list | tuple) else [inputs])
    content, base, where = _recipe_content(recipe)

    def from_here(name: str) -> str:
        """Arguments are relative to the current folder, and a recipe's paths are not."""
        is_local = Path(name).exists() or ("*" in name and not name.startswith("~"))
        return os.path.abspath(name) if base != Path() and is_local else name

    given = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in settings.items()
        if value is not None
    }
    for name in ("tokenizer", "template", "image_folder", "train_config", "dataset_info"):
        if isinstance(given.get(name), str):
            given[name] = from_here(given[name])
    if isinstance(tests := given.get("decontaminate"), str | list | tuple):
        listed = [tests] if isinstance(tests, str) else tests
        given["decontaminate"] = [
            from_here(os.fspath(test)) if isinstance(test, str | os.PathLike) else test
            for test in listed
        ]
    names = set(Source.__struct_fields__) - set(Recipe.__struct_fields__)
    per_source = {name: given.pop(name) for name in names & set(given)}

    sources, objects = content.get("sources") or [], {}
    if not isinstance(sources, list) or not all(isinstance(source, dict) for source in sources):
        raise MindshardError(f"{where}: `sources` is a list of entries such as `- path: a.jsonl`.")
    notices = Notices()
    if {"dataset_info", "dataset"} & {key for key, value in (content | given).items() if value}:
        if sources or inputs is not None:
            raise MindshardError("--dataset-info names the data, so name no INPUT or `sources`.")
        sources = _described_sources(content | given, per_source, base, notices)
        given |= {"dataset_info": None, "dataset": None}
    if inputs is not None:
        model = {k: value for k, value in (sources or [{}])[0].items() if k not in _ORIGINS}
        paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        if isinstance(paths, list | tuple) and all(isinstance(p, str | os.PathLike) for p in paths):
            sources = [
                model | {"hub": name.removeprefix(HUB_PREFIX)}
                if name.startswith(HUB_PREFIX)
                else model | {"path": from_here(name)}
                for name in map(os.fspath, paths)
            ]
        else:
            sources, objects = [model | {"python": True}], {0: inputs}
    if isinstance(inherited := content.get("template_args"), dict):
        given["template_args"] = inherited | given.get("template_args", {})
    content = content | {"sources": [source | per_source for source in sources]} | given
    if not content["sources"] or "tokenizer" not in content:
        checked({"tokenizer": ""} | content, Recipe, where)  # the key may be misspelt
        raise MindshardError("Name an INPUT and a --tokenizer, or a --recipe that has them.")
    if train_config := checked(content, Recipe, where).train_config:
        from converters.pipeline.train_config import recipe_keys_of  # few conversions need it

        content |= recipe_keys_of(base / Path(train_config).expanduser(), content, notices)
    checked_recipe = checked(content, Recipe, where)
    try:
        msgspec.json.encode(checked_recipe)
    except UnicodeError as error:
        raise MindshardError(
            f"{error.args[1]}: is not UTF-8, so the manifest cannot record it. "
            "Rename the file, or name its folder."
        ) from error
    _check_together(checked_recipe)
    refuse_addresses(checked_recipe.tokenizer, checked_recipe.template)
    refuse_remote_sources(checked_recipe.sources)
    return Request(checked_recipe, base, objects, notices=notices)


def _described_sources(
    settings: dict[str, Any], per_source: dict[str, Any], base: Path, notices: Notices
) -> list[dict[str, Any]]:
    """From a dataset_info.json. --field and --role add to its columns and tags."""
    recipe = checked(settings | {"sources": [{}], "tokenizer": ""}, Recipe, "Bad setting")
    listed = recipe.dataset.split(",") if isinstance(recipe.dataset, str) else recipe.dataset
    names = [name.strip() for name in listed or () if name.strip()]
    if not (recipe.dataset_info and names):
        raise MindshardError("Pass both --dataset-info FILE and --dataset NAME,NAME.")
    path = Path(recipe.dataset_info).expanduser()
    sources = sources_of(path, names, objective_of(recipe).reads_pairs, base, notices)
    fields, roles = per_source.pop("fields", {}), per_source.pop("roles", {})
    ignored = set(map(fold, per_source.get("ignore_fields", ())))
    for source in sources:
        kept = {slot: name for slot, name in source["fields"].items() if fold(name) not in ignored}
        source |= {"fields": kept | fields, "roles": source["roles"] | roles}
    return sources


def _recipe_content(recipe: Any) -> tuple[dict[str, Any], Path, str]:
    if recipe is None or isinstance(recipe, Mapping):
        return dict(recipe or {}), Path(), "Bad setting"
    if isinstance(recipe, Recipe):
        return msgspec.to_builtins(recipe), Path(), "Bad setting"
    path = Path(recipe).expanduser()
    if path.name.endswith(MANIFEST) and is_manifest(path):  # it names inputs as the user did
        output = read_output(path)
        output.require_settings("repeat it")
        return msgspec.to_builtins(output.manifest.recipe), Path(), str(path)
    content = parse_yaml(path)
    if not isinstance(content, dict):
        raise MindshardError(f"{path}: is no recipe. One has `sources:`, `tokenizer:` and so on.")
    if "train_dataset" in content:
        raise MindshardError(
            f"{path}: is a training YAML, not a recipe. Pass it as --train-config."
        )
    return content, path.parent, str(path)


def _check_together(recipe: Recipe) -> None:
    """What the types cannot say. An option that would be silently ignored is an error."""
    check_settings(load_target(recipe.target), row_settings(recipe))
    objective_of(recipe)  # which refuses a --train that the layout cannot take
    has_side_limit = recipe.max_prompt_tokens or recipe.max_answer_tokens
    faults = {
        "--train everything leaves no prompt to limit": (
            recipe.train == "everything" and has_side_limit
        ),
        "--near-threshold is for --dedup-near": (
            not recipe.dedup_near and recipe.near_threshold != DEFAULT_RECIPE.near_threshold
        ),
        "--split-by content needs --validation or --test as a ratio, such as 0.05, and the two "
        "must sum to less than 1. A count would depend on the rest of the data": (
            recipe.split_by == "content"
            and not 0 < (recipe.validation or 0) + (recipe.test or 0) < 1
        ),
        "Give every source a `weight`, or none": (
            len({source.weight is None for source in recipe.sources}) > 1
        ),
        "Give the sources a `weight` or `num_samples`, but not both": any(
            source.weight and source.num_samples for source in recipe.sources
        ),
        "--mix-by says what weights measure. Give each source of a --recipe a `weight`": (
            recipe.mix_by != DEFAULT_RECIPE.mix_by and recipe.sources[0].weight is None
        ),
        "--max-repeats is for sources with a `weight` or `num_samples`. Nothing else repeats a "
        "record. To drop copies that the data holds, pass --dedup": (
            recipe.max_repeats and not any(s.weight or s.num_samples for s in recipe.sources)
        ),
    }
    for message, is_fault in faults.items():
        if is_fault:
            raise MindshardError(f"{message}.")
    _check_template_args(recipe.template_args or {})
    for number, source in enumerate(recipe.sources):
        _check_source(number, source)


def _check_template_args(arguments: dict[str, Any]) -> None:
    for key, value in arguments.items():
        if key in SET_BY_THE_RECORD:
            raise MindshardError(f"--template-arg {key}: each record sets that. Leave it out.")
        if isinstance(value, str) and value.lower() in ("true", "false"):
            raise MindshardError(
                f"--template-arg {key} is the text {value!r}, which a template does not take for "
                f"a switch. Write {value.lower()}, in small letters and without quotes."
            )


def _check_source(number: int, source: Source) -> None:
    if sum(bool(getattr(source, origin)) for origin in _ORIGINS) != 1:
        raise MindshardError(f"sources[{number}]: give it either `path` or `hub`.")
    if not source.hub and (source.config or "").lower().endswith((".yaml", ".yml")):
        raise MindshardError(
            f"--config is for a hub dataset. Pass {source.config} as --train-config if it is a "
            "training YAML, or else as --recipe."
        )
    if (source.config or source.revision or source.data_dir) and not source.hub:
        raise MindshardError(
            f"{source.title}: `config`, `data_dir` and `revision` are for a hub dataset."
        )
    try:
        b"a".decode(source.encoding, "ignore")
    except (LookupError, ValueError) as error:
        raise MindshardError(
            f"--encoding {source.encoding}: no such text encoding. Try gb18030 or utf-16."
        ) from error
    names_fields = not source.fields.keys().isdisjoint(
        ("question", "answer", "conversation", "text")
    )
    forms = [*FORM_NAMES, TOKENISED]
    if source.form and source.form not in (*forms, *[NAMED] * names_fields):
        raise MindshardError(
            f"There is no form {source.form!r}. Choose one of: {', '.join(forms)}."
        )
    if source.form not in (None, NAMED) and names_fields:
        raise MindshardError("Pass --form, or name the fields with --field, but not both.")
    _check_template_args(source.template_args)
    Rewriter(source)
    for rule in source.filters:
        Filter(rule, len)
