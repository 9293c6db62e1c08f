"""Decides, from the recipe and the model's files, which template and vocabulary are used."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from converters.core.errors import MindshardError
from converters.core.family import (
    Family,
    appended_tokens_of,
    family_names,
    shipped_families,
    shipped_family,
)
from converters.core.files.typed_yaml import read_yaml
from converters.encoding.vocabularies.formats import SENTENCEPIECE
from converters.encoding.vocabularies.model_files import ModelFiles, read_template
from converters.encoding.vocabularies.sentencepiece import count_pieces, first_pieces
from converters.encoding.vocabularies.spec import TokenizerSpec
from converters.encoding.vocabularies.tokenizer import describe_tokenizer


@dataclass(frozen=True)
class TemplateSpec:
    name: str
    family: Family | None = None
    jinja: dict[str, str] | None = None  # neither: the model has none, so it can take only `text`
    arguments: dict[str, Any] = field(default_factory=dict)

    @property
    def has_answer_header(self) -> bool:
        return bool(self.jinja or (self.family and self.family.answer_header))


def choose(
    wanted: list[str | Family | None], model: ModelFiles, base: Path
) -> tuple[list[TemplateSpec], TokenizerSpec]:
    """A template for each source, None meaning the model's own, and the vocabulary for all."""
    templates = [_models_own(model) if name is None else _named(name, base) for name in wanted]
    families = [template.family for template in templates if template.family]
    tokenizer = describe_tokenizer(model, families, any(template.jinja for template in templates))
    if not all(t.family or t.jinja for t in templates) and (known := _family_of(tokenizer)):
        templates = [t if t.family or t.jinja else known for t in templates]
    return templates, tokenizer


def _family_of(tokenizer: TokenizerSpec) -> TemplateSpec | None:
    """For a vocabulary that came with no template, but is known by its content."""
    pieces = first_pieces(tokenizer.data) if tokenizer.format == SENTENCEPIECE else {}
    for name, family in shipped_families().items():
        has_ranks = tokenizer.ranks and family.ranks == tokenizer.ranks
        if has_ranks or (family.pieces and family.pieces.items() <= pieces.items()):
            return TemplateSpec(name, family)
    return None


def _named(wanted: str | Family, base: Path) -> TemplateSpec:
    if isinstance(wanted, Family):
        return TemplateSpec("in the recipe", wanted)
    if wanted.lower() in family_names():
        return TemplateSpec(wanted.lower(), shipped_family(wanted.lower()))
    path = base / Path(wanted).expanduser()
    if not path.is_file():
        raise MindshardError(
            f"There is no template {wanted!r}. Leave out --template to use the model's own. Or "
            f"name a .jinja file, a family's .yaml file, or one of: {', '.join(family_names())}."
        )
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        return TemplateSpec(wanted, read_yaml(path, Family))
    return TemplateSpec(wanted, jinja={"default": read_template(path)})


def _models_own(model: ModelFiles) -> TemplateSpec:
    if sources := model.chat_templates():
        own = TemplateSpec(f"of {model.name}", jinja=sources)
        return _family_that_knows_its_markers(model, "".join(sources.values())) or own
    if tokenizer_class := model.config.get("tokenizer_class"):
        for name, family in shipped_families().items():
            if tokenizer_class in family.tokenizer_classes:
                return TemplateSpec(name, family)
    return TemplateSpec(f"of {model.name}")


def _family_that_knows_its_markers(model: ModelFiles, source: str) -> TemplateSpec | None:
    """ChatGLM3's template writes markers that only its own code, or a family, can encode."""
    if "tokenizer.json" in model.files or model.config.get("added_tokens_decoder"):
        return None
    for name, family in shipped_families().items():
        for appended in appended_tokens_of([family]):
            is_written = any(token in source for token in appended.tokens if not token.isalpha())
            if is_written and count_pieces(model.vocabulary(prefer_native=True)) == appended.after:
                return TemplateSpec(name, family)
    return None
