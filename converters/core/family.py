"""The declarative description of a model family's prompt format: one file in tokenizers/."""

from collections.abc import Iterable
from functools import cache

import msgspec

from converters.core.files.shipped import data_folder, declared_names

# One string, or several that are encoded apart. `{text}` is the message; `{bos}`, `{eos}` and the
# names under `markers` are control ids; `{bos?}` is BOS only if the model has one.
Format = str | list[str]


class Ranks(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a tiktoken rank file does not say about itself. It is recognised by its `count`."""

    count: int
    pattern: str
    special_tokens: list[str]  # numbered on from `count`
    numbered_tokens: tuple[str, int, int] | None = None  # then these: a format, first, last
    nfc: bool = False
    bos: str | None = None
    eos: str | None = None
    pad: str | None = None


class AppendedTokens(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Special tokens that a model's code numbers on from the end of its SentencePiece file."""

    after: int  # the number of pieces in that file
    tokens: list[str]


class WithInput(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Replacements for a question that came as an instruction and a non-empty input."""

    user: Format
    default_system: str | None = None


class Family(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    user: Format
    answer: Format  # trained
    answer_header: Format = ""
    after_answer: Format = ""
    start: Format = ""
    end: Format = ""  # trained if the last answer is
    system: Format = "{text}"
    system_in_question: str | None = None  # folds `{system}` and `{text}` into the first question
    default_system: str | None = None
    with_input: WithInput | None = None
    markers: dict[str, int | str] = {}
    join: bool = False  # encode all text between two control ids as one string
    strip: bool = False
    alternate: bool = False  # questions and answers must take turns
    # For formats with no stop token between turns: the label of each question's first token.
    stop_label: str | None = None
    label_every_question: bool = False  # not just those that follow a trained answer
    tokenizer_classes: list[str] = []  # models with no chat template get this family
    ranks: Ranks | None = None
    # Unset keys are not stored, so older releases can still read a manifest that holds a family.
    appended_tokens: AppendedTokens | msgspec.UnsetType = msgspec.UNSET
    # Before a later question, two trained answers in a row share the stop of the second.
    answers_run_on: bool | msgspec.UnsetType = msgspec.UNSET
    # A SentencePiece file with these pieces at these ids, and no chat template, gets this family.
    pieces: dict[str, int] | msgspec.UnsetType = msgspec.UNSET


def family_names() -> list[str]:
    return declared_names("tokenizers")


@cache
def shipped_family(name: str) -> Family:
    text = (data_folder("tokenizers") / f"{name}.yaml").read_bytes()
    return msgspec.yaml.decode(text, type=Family)


def shipped_families() -> dict[str, Family]:
    return {name: shipped_family(name) for name in family_names()}


def appended_tokens_of(families: Iterable[Family]) -> tuple[AppendedTokens, ...]:
    return tuple(f.appended_tokens for f in families if f.appended_tokens is not msgspec.UNSET)
