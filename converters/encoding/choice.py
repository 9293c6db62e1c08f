"""Decides, from the recipe and the model's files, which template and vocabulary are used."""

from dataclasses import dataclass
from pathlib import Path

from converters.core.errors import MindshardError
from converters.core.family import Family
from converters.encoding.families import (
    family_names,
    read_family,
    shipped_families,
    shipped_family,
)
from converters.encoding.model_files import ModelFiles, read_template
from converters.encoding.tokenizer import TokenizerSpec, describe_tokenizer


@dataclass(frozen=True)
class TemplateSpec:
    name: str
    family: Family | None = None
    jinja: dict[str, str] | None = None  # neither: the model has none, so it can take only `text`


def choose(
    wanted: str | Family | None, model: ModelFiles, base: Path
) -> tuple[TemplateSpec, TokenizerSpec]:
    template = _named(wanted, base) if wanted is not None else _models_own(model)
    ranks = template.family.ranks if template.family else None
    tokenizer = describe_tokenizer(model, ranks, as_transformers=template.jinja is not None)
    if wanted is None and template.jinja is None and template.family is None and tokenizer.ranks:
        for name, family in shipped_families().items():
            if family.ranks == tokenizer.ranks:
                template = TemplateSpec(name, family)
    return template, tokenizer


def _named(wanted: str | Family, base: Path) -> TemplateSpec:
    if isinstance(wanted, Family):
        return TemplateSpec("in the recipe", wanted)
    if wanted.lower() in family_names():
        return TemplateSpec(wanted.lower(), shipped_family(wanted.lower()))
    path = base / Path(wanted).expanduser()
    if not path.is_file():
        raise MindshardError(
            f"There is no template {wanted!r}. Name a .jinja file, a family's .yaml file, "
            f"or one of: {', '.join(family_names())}."
        )
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        return TemplateSpec(wanted, read_family(path))
    return TemplateSpec(wanted, jinja={"default": read_template(path)})


def _models_own(model: ModelFiles) -> TemplateSpec:
    if sources := model.chat_templates():
        return TemplateSpec(f"of {model.name}", jinja=sources)
    if tokenizer_class := model.config.get("tokenizer_class"):
        for name, family in shipped_families().items():
            if tokenizer_class in family.tokenizer_classes:
                return TemplateSpec(name, family)
    return TemplateSpec(f"of {model.name}")
