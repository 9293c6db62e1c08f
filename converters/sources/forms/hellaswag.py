"""HellaSwag, worded as NeMo words it."""

import re

from converters.core.conversation import Document
from converters.core.errors import DroppedRecord, MalformedRecord
from converters.sources.fields import as_list, as_text, brief
from converters.sources.forms.form import Fields, Form
from converters.sources.forms.squad import UNANSWERABLE
from converters.sources.forms.turns import TurnReader

_WIKIHOW_MARK = re.compile(r"\[[^\]\n]*\]")


def _read(fields: Fields, turns: TurnReader) -> Document:
    activity, first, second = (
        as_text(name, fields.pop(name, None), "") for name in ("activity_label", "ctx_a", "ctx_b")
    )
    endings, label = as_list("endings", fields.pop("endings")), str(fields.pop("label", "")).strip()
    if label in ("", "-1"):
        raise DroppedRecord(UNANSWERABLE, "no label says which ending is right")
    if label.removesuffix(".0") not in map(str, range(len(endings))):
        raise MalformedRecord(f"field 'label' is {brief(label)}. Make it the number of an ending")
    context = f"{activity}: {first} {second.capitalize()}"
    ending = as_text("endings", endings[int(float(label))])
    turns.leftovers.explained += activity, first, second, ending
    return Document(" ".join(map(_without_marks, (context, ending))), stands_alone=True)


def _without_marks(text: str) -> str:
    sentences = ". ".join(text.strip().split(" [title]"))
    return " ".join(_WIKIHOW_MARK.sub("", sentences).split("  "))


HELLASWAG = Form(
    "hellaswag",
    ("ctx_a", "endings"),
    _read,
    ("activity_label", "ctx_b", "label"),
    metadata=("ind", "ctx", "split_type", "label", "endings.*"),
)
