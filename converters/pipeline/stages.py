"""A recipe taken apart: each stage gets the settings that it needs, and no others."""

from dataclasses import replace
from pathlib import Path

import msgspec

from converters.core.errors import MindshardError
from converters.core.notices import Notices
from converters.core.recipe import DEFAULT_RECIPE, Recipe, Source
from converters.encoding.each_answer import EachAnswer, EachAnswerAlone
from converters.encoding.objectives import AllAnswers, EveryToken, LastAnswer, Objective
from converters.encoding.pairs import PreferencePair
from converters.encoding.settings import EncodeSettings
from converters.encoding.templates.choice import choose
from converters.encoding.vocabularies.fast_encoder import has_fastokens
from converters.encoding.vocabularies.model_files import ModelFiles, find_model_files
from converters.layouts.base import Layout
from converters.layouts.registry import layout_of
from converters.layouts.rows import RowSettings
from converters.layouts.targets import load_target
from converters.pipeline.compat import as_the_script
from converters.pipeline.encode.job import EncodeJob
from converters.pipeline.plan.mixing import MixSettings
from converters.pipeline.plan.planner import PlanSettings
from converters.pipeline.plan.selection import SelectionSettings
from converters.pipeline.write.stage import WriteSettings
from converters.sources.inputs import BaseInput
from converters.sources.mock import MockSettings, is_mock_tokenizer, mock_vocab_size

_FAST_FROM_BYTES = 16 << 20  # below this, loading fastokens takes longer than it saves
_OBJECTIVES: dict[str, type[Objective]] = {
    "answers": AllAnswers,
    "last": LastAnswer,
    "each": EachAnswer,
    "each alone": EachAnswerAlone,
    "everything": EveryToken,
    "pair": PreferencePair,
}


def mock_settings(recipe: Recipe) -> MockSettings | None:
    are_mock = [source.mock is not None for source in recipe.sources]
    if not (any(are_mock) or is_mock_tokenizer(recipe.tokenizer)):
        return None
    vocab_size = mock_vocab_size(recipe.tokenizer)
    if not all(are_mock) or any(source.filters or source.replace for source in recipe.sources):
        raise MindshardError(
            f"{recipe.tokenizer} is for mock sources alone, which have no text to filter or "
            "replace. For data, name the model's own tokenizer."
        )
    return MockSettings(recipe.seq_length + 1, vocab_size, recipe.seed)


def row_settings(recipe: Recipe) -> RowSettings:
    return RowSettings(
        seq_length=recipe.seq_length,
        target_length=recipe.target_length,
        max_prompt_tokens=recipe.max_prompt_tokens,
        max_answer_tokens=recipe.max_answer_tokens,
        pads_randomly=recipe.padding == "random",
        balances_packs=recipe.pack == "balanced",
        pack_slots=recipe.pack_slots,
        pack_split=recipe.pack_split,
        max_packs=recipe.max_packs,
        seed=recipe.seed,
    )


def objective_of(recipe: Recipe) -> type[Objective]:
    return _OBJECTIVES[layout_of(load_target(recipe.target)).objective(recipe.train)]


def _with_defaults(source: Source, recipe: Recipe) -> Source:
    return msgspec.structs.replace(
        source,
        system=recipe.system if source.system is None else source.system,
        template_args=(recipe.template_args or {}) | source.template_args,
    )


def _encode_settings(recipe: Recipe, layout: Layout) -> EncodeSettings:
    ids = {"bos": recipe.bos_id, "eos": recipe.eos_id, "pad": recipe.pad_id}
    return EncodeSettings(
        objective=objective_of(recipe),
        truncate=recipe.truncate,
        date=recipe.date,
        special_ids={kind: token for kind, token in ids.items() if token is not None},
        document_end=recipe.document_end_id,
        control_tokens=tuple(recipe.control_tokens),
        takes_images="images" in layout.holds,
        takes_documents="documents" in layout.holds,
        compiles_templates=recipe.encoder != "reference",
    )


def _text_options(recipe: Recipe, layout: Layout) -> tuple[str, ...]:
    """Those that are set, and that cannot apply to ids."""
    options = {
        f"--target {recipe.target}": "documents" not in layout.holds,  # nor any other bare ids
        f"--train {recipe.train}": recipe.train != DEFAULT_RECIPE.train,
        "--template": recipe.template,
        "--date": recipe.date != DEFAULT_RECIPE.date,
        "--truncate turns": recipe.truncate == "turns",
        "--dedup-near": recipe.dedup_near,
        "--decontaminate": recipe.decontaminate,
        "--control-token": recipe.control_tokens,
        "--document-end-id": recipe.document_end_id is not None,
        "--compat": recipe.compat,
    }
    return tuple(name for name, is_set in options.items() if is_set)


def model_files(recipe: Recipe, base: Path) -> ModelFiles:
    if mock_settings(recipe):
        return ModelFiles(recipe.tokenizer, {})
    return find_model_files(recipe.tokenizer, base)


def prefers_fastokens(recipe: Recipe, inputs: list[BaseInput]) -> bool:
    return recipe.encoder == "auto" and sum(entry.size for entry in inputs) >= _FAST_FROM_BYTES


def encode_job(
    recipe: Recipe, model: ModelFiles, base: Path, inputs: list[BaseInput], notices: Notices
) -> EncodeJob:
    layout, mock = layout_of(load_target(recipe.target)), mock_settings(recipe)
    default = recipe.template or layout.default_template
    wanted = [source.template or default for source in recipe.sources]
    templates, tokenizer = ([], mock.vocab_size) if mock else choose(wanted, model, base)
    sources = [_with_defaults(source, recipe) for source in recipe.sources]
    templates = [
        replace(template, arguments=source.template_args)
        for template, source in zip(templates, sources, strict=False)
    ]
    has_splits = recipe.validation or recipe.test or len({entry.split for entry in inputs}) > 1
    forbidden = None
    if recipe.decontaminate:
        from converters.pipeline.decontamination import forbidden_runs

        forbidden = forbidden_runs(recipe.decontaminate, base, notices)
    job = EncodeJob(
        sources=sources,
        templates=templates,
        tokenizer=tokenizer,
        settings=_encode_settings(recipe, layout),
        limits=layout.token_limits(row_settings(recipe)),
        needs_groups=bool(recipe.dedup or has_splits),
        fast=recipe.encoder == "fast" or (prefers_fastokens(recipe, inputs) and has_fastokens()),
        needs_signatures=recipe.dedup_near,
        forbidden=forbidden,
        text_options=_text_options(recipe, layout),
    )
    return as_the_script(job, recipe) if recipe.compat else job


def plan_settings(recipe: Recipe) -> PlanSettings:
    weights = [source.weight for source in recipe.sources if source.weight is not None]
    selection = SelectionSettings(
        seed=recipe.seed,
        dedup=recipe.dedup,
        near_threshold=recipe.near_threshold if recipe.dedup_near else None,
        splits_by_content=recipe.split_by == "content",
        validation=recipe.validation,
        test=recipe.test,
        mix=MixSettings(weights, recipe.mix_by, recipe.max_repeats),
        draws={
            n: source.num_samples for n, source in enumerate(recipe.sources) if source.num_samples
        },
        shuffle=recipe.shuffle,
    )
    layout, names = layout_of(load_target(recipe.target)), [s.title for s in recipe.sources]
    return PlanSettings(selection, layout, row_settings(recipe), names)


def write_settings(recipe: Recipe) -> WriteSettings:
    shards = None if recipe.shards == "auto" else recipe.shards
    return WriteSettings(recipe.description, recipe.writer == "mindspore", shards)
