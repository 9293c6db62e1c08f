"""SQuAD and HellaSwag, worded as NeMo words them."""

import re
from typing import Any

from converters.core.conversation import Conversation, Document, Message
from converters.core.errors import DroppedRecord, MalformedRecord
from converters.core.notices import drop_reason
from converters.sources.fields import as_list, as_object, as_text, brief, unpacked
from converters.sources.forms.form import Fields
from converters.sources.forms.turns import TurnReader

_UNANSWERABLE = drop_reason(
    "unanswerable",
    "no right answer is given",
    "A --filter can leave them out quietly.",
)

_WIKIHOW_MARK = re.compile(r"\[[^\]\n]*\]")


def squad_questions(article: dict[str, Any]) -> list[dict[str, Any]]:
    """The flat records of one article in the nested form."""
    paragraphs = [as_object("paragraphs", p) for p in as_list("paragraphs", article["paragraphs"])]
    return [
        {"title": article.get("title"), "context": paragraph.get("context")}
        | as_object("qas", entry)
        for paragraph in paragraphs
        for entry in as_list("qas", paragraph.get("qas"))
    ]


def from_squad(fields: Fields, _: TurnReader) -> Conversation:
    context, question = (as_text(name, fields.pop(name)) for name in ("context", "question"))
    answers = unpacked("answers", fields.pop("answers"))
    if isinstance(answers, dict):
        texts = as_list("answers.text", answers.get("text"), optional=True)
    else:
        texts = [as_object("answers", a).get("text") for a in as_list("answers", answers, True)]
    if not texts:
        raise DroppedRecord(_UNANSWERABLE, "the question has no answer")
    return Conversation(
        [
            Message("user", f"Context: {context} Question: {question} Answer:"),
            Message("assistant", " " + as_text("answers", texts[0]).strip()),
        ]
    )


def from_hellaswag(fields: Fields, _: TurnReader) -> Document:
    activity, first, second = (
        as_text(name, fields.pop(name, None), "") for name in ("activity_label", "ctx_a", "ctx_b")
    )
    endings, label = as_list("endings", fields.pop("endings")), str(fields.pop("label", "")).strip()
    if label in ("", "-1"):
        raise DroppedRecord(_UNANSWERABLE, "no label says which ending is right")
    if label.removesuffix(".0") not in map(str, range(len(endings))):
        raise MalformedRecord(f"field 'label' is {brief(label)}. Make it the number of an ending")
    context = f"{activity}: {first} {second.capitalize()}"
    ending = as_text("endings", endings[int(float(label))])
    return Document(" ".join(map(_without_marks, (context, ending))), stands_alone=True)


def _without_marks(text: str) -> str:
    sentences = ". ".join(text.strip().split(" [title]"))
    return " ".join(_WIKIHOW_MARK.sub("", sentences).split("  "))
