"""Every form, by name. Of two that fit a record, the first is taken.

A form that only has other names for a list of turns, or for a question and its answer, is one line
here. Any other has a module, which declares its fields and reads them.
"""

from dataclasses import replace
from difflib import get_close_matches

from converters.core.conversation import Document
from converters.sources.fields import as_text
from converters.sources.forms.cauldron import CAULDRON
from converters.sources.forms.ernie import ERNIE
from converters.sources.forms.form import Form
from converters.sources.forms.hellaswag import HELLASWAG
from converters.sources.forms.moss import MOSS
from converters.sources.forms.names import ANSWERS, ANY_ANSWERS, CONTEXTS, INSTRUCTION, QUESTIONS
from converters.sources.forms.pangu import PANGU
from converters.sources.forms.preferences import OTHER_PREFERENCES, PREFERENCES_WITH_QUESTION
from converters.sources.forms.question_answer import QuestionAndAnswer
from converters.sources.forms.squad import SQUAD
from converters.sources.forms.turn_lists import EXCHANGES, turn_list
from converters.sources.forms.xlam import XLAM
from converters.sources.images import IMAGE_FIELDS


def _pair(name: str, question: str, answer: str, contexts: tuple[str, ...] = ()) -> Form:
    return QuestionAndAnswer(question, answer, contexts).form(name)


def _only_pair(name: str, question: str, answer: str) -> Form:
    """These names are so common that a second question or answer leaves the choice open."""
    return replace(_pair(name, question, answer, CONTEXTS), not_beside=(*QUESTIONS, *ANY_ANSWERS))


# A record with one field of these is told that the other is missing.
BEST_KNOWN_PAIRS = [
    _pair("alpaca", "instruction", "output", CONTEXTS),
    _pair("prompt-completion", "prompt", "completion", CONTEXTS),
]
USUAL_PAIRS = [
    *BEST_KNOWN_PAIRS,
    replace(_pair("alpaca", "instruction", "target", CONTEXTS), not_metadata=("source",)),
    _pair("adgen", "content", "summary"),
    _pair("input-target", "input", "target"),
]
TEXT = Form(
    "text",
    ("text",),
    lambda fields, _: Document(as_text("text", fields.pop("text"))),
    # Half of a pair: its other half may be the text, or be missing.
    not_beside=(
        *(field for form in USUAL_PAIRS for field in form.needs),
        *("question", "answer", "response"),
    ),
)
FORMS = [
    turn_list("sharegpt", "conversations"),
    turn_list("openai", "messages"),
    turn_list("conversation", "conversation"),
    *USUAL_PAIRS,
    CAULDRON,
    SQUAD,
    HELLASWAG,
    MOSS,
    _only_pair("dolly", "instruction", "response"),
    _only_pair("openorca", "question", "response"),
    _only_pair("query-response", "query", "response"),
    *PREFERENCES_WITH_QUESTION,
    *(_only_pair("question-answer", q, answer) for q in QUESTIONS for answer in ANSWERS),
    *OTHER_PREFERENCES,
    TEXT,
    # Alpaca's records have these too, and a misspelt instruction would be left out of each.
    replace(
        _pair("input-output", "input", "output"),
        not_beside=(*QUESTIONS, *ANY_ANSWERS),
        allows=lambda name: not get_close_matches(name, [INSTRUCTION], cutoff=0.8),
    ),
    replace(turn_list("telechat", "dialog"), metadata=("multiturn", "tool")),
    turn_list("gemini", "contents"),
    turn_list(EXCHANGES, EXCHANGES),
    ERNIE,
    PANGU,
    XLAM,
]

FORM_NAMES = list(dict.fromkeys(form.name for form in FORMS))
KNOWN_FIELDS = {
    *(
        field
        for form in FORMS
        for field in (*form.needs, *form.may_use, *form.not_beside, *form.not_metadata)
    ),
    *IMAGE_FIELDS,
    "instances",  # of a seed task
    "instructions",  # of a Responses request
}
