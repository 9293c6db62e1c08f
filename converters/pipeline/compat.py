"""`--compat`: the rows of MindFormers' belle_preprocess.py, faults included."""

from dataclasses import replace
from typing import Any

from converters.core.conversation import Conversation, Item, Message
from converters.core.errors import MindshardError
from converters.core.notices import Notice
from converters.core.recipe import Recipe
from converters.encoding.objectives import Example, Objective, Render
from converters.pipeline.encode.job import EncodeJob
from converters.sources.fields import as_text
from converters.sources.forms.turns import Turn, TurnReader


class _AnyOtherRoleAnswers(TurnReader):
    only_optional_fields = ("history", "system", "tools", "functions", "image", "images", "input")

    def _read_simple(self, turns: list[Any]) -> None:
        return None

    def _messages(self, turn: Turn) -> list[Message]:
        text, role = as_text(*turn.text), turn.fields.pop(turn.role_key)
        del turn.fields[turn.text_key]
        return [Message("user" if role == "human" else "assistant", text)]


class _Unchecked(Objective):
    needs_answer_token = False

    def examples(self, item: Item, notes: list[Notice], render: Render) -> list[Example]:
        if isinstance(item, Conversation):
            return [(item,)]
        return super().examples(item, notes, render)


def as_the_script(job: EncodeJob, recipe: Recipe) -> EncodeJob:
    templates = {template.name for template in job.templates}
    usual = Recipe(sources=recipe.sources, tokenizer=recipe.tokenizer)
    if (templates, recipe.train, recipe.target) != ({"baichuan2"}, usual.train, usual.target):
        raise MindshardError(
            "--compat repeats the faults of MindFormers' Baichuan2 script. "
            "It needs --template baichuan2, and neither --train nor --target."
        )
    settings = replace(
        job.settings, objective=_Unchecked, markers_in_text=True, requires_stops=False
    )
    return replace(job, settings=settings, turn_reader=_AnyOtherRoleAnswers)
