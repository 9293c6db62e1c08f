"""The items of a test set, for `--decontaminate`: every text of each record, whatever its form."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from converters.core.errors import MalformedRecord, MindshardError
from converters.core.notices import Notices
from converters.core.recipe import Source
from converters.sources.containers.extents import Extent
from converters.sources.feed import feed
from converters.sources.fields import fold, parsed_if_json
from converters.sources.forms.dialogue_fields import SYSTEM_FIELDS, TOOL_FIELDS
from converters.sources.forms.names import QUESTIONS
from converters.sources.forms.turns import ROLE_KEYS, SYSTEM_ROLES
from converters.sources.inputs import find_inputs
from converters.sources.leftovers import is_metadata

_NAME = re.compile(r"\w+", re.ASCII)
# These say how a task is put, and many sets have the same.
_NOT_THE_TASK = (*SYSTEM_FIELDS, *TOOL_FIELDS)
_ASKING = (*QUESTIONS, "input", "q", "stem", "user", "human", "问题", "题目")
_WORDS_OF_A_SENTENCE = 8


class HeldOutText(NamedTuple):
    field: str  # in a turn, its role
    text: str
    is_set_aside: bool = False  # as a system text, a tool or metadata

    @property
    def is_question(self) -> bool:
        return self.field in _ASKING


HeldOutItem = tuple[str, list[HeldOutText]]


def items_of(source: Source, base: Path, notices: Notices) -> Iterator[HeldOutItem]:
    """Each record's place and texts."""
    inputs = [
        replace(
            entry, reading=replace(entry.reading, check_header=_any_header, is_transformed=True)
        )
        for entry in find_inputs(
            [msgspec.structs.replace(source, into="test")], base, {}, None, notices
        )
    ]
    counts, ignored = [0] * len(inputs), set(map(fold, source.ignore_fields))
    for piece in feed(inputs, may_have_images=False):
        assert not isinstance(piece.chunk, Extent)
        for record in piece.chunk.records():
            counts[piece.input] += 1
            place = f"{inputs[piece.input].name}, record {counts[piece.input]}"
            if isinstance(record, MalformedRecord):
                raise MindshardError(f"{place}: {record}.")
            texts = list(_texts_in(record, ignored))
            if counts[piece.input] == 1 and isinstance(record, dict):
                # A table may have no header, as MMLU's. Then its first row was taken for one.
                names = (name for name in map(str, record) if not _NAME.fullmatch(name))
                texts += (HeldOutText("header", name) for name in names)
            yield place, texts
    if not any(counts):
        raise MindshardError(f"{source.title}: has no records.")


def _any_header(names: list[str]) -> None:
    if len(names) < 2 and not "".join(names).strip().isidentifier():
        raise MalformedRecord("it has no column with a name")


def _texts_in(value: Any, ignored: set[str], field: str = "") -> Iterator[HeldOutText]:
    if isinstance(value, str):
        parsed = parsed_if_json(value)  # a table's cell may hold JSON, and so may a task
        if parsed is value:
            if value.strip():
                yield HeldOutText(field, value, _is_label(field, value))
            return
        yield from _texts_in(parsed, ignored, field)
        task = _task_of(parsed, ignored)
        if task:
            whole = value if task == parsed else json.dumps(task, ensure_ascii=False)
            yield HeldOutText(field, whole, is_metadata(field) and field != "source")
    elif isinstance(value, list):
        for inner in value:
            yield from _texts_in(inner, ignored, field)
    elif isinstance(value, dict):
        role = _role_of(value)
        for key, inner in value.items():
            name = fold(key)
            if name in ignored or (name in ROLE_KEYS and fold(inner) == role):
                continue
            texts = _texts_in(inner, ignored, name)
            if name in _NOT_THE_TASK or role in SYSTEM_ROLES:
                yield from (HeldOutText(role or name, text.text, True) for text in texts)
            else:
                yield from (text._replace(field=role) for text in texts) if role else texts


def _role_of(value: Any) -> str:
    """Empty unless this is a turn."""
    fields = value.items() if isinstance(value, dict) else ()
    roles = (fold(v) for key, v in fields if isinstance(v, str) and fold(key) in ROLE_KEYS)
    return next(filter(_NAME.fullmatch, roles), "")


def _task_of(value: Any, ignored: set[str]) -> Any:
    """Without system texts, tools and ignored fields."""
    if _role_of(value) in SYSTEM_ROLES:
        return None
    if isinstance(value, dict):
        keys = (key for key in value if fold(key) not in (*ignored, *_NOT_THE_TASK))
        return {key: _task_of(value[key], ignored) for key in keys}
    return [_task_of(inner, ignored) for inner in value] if isinstance(value, list) else value


def _is_label(field: str, text: str) -> bool:
    """A sentence is no label, whatever its field is called."""
    if field == "source" or not is_metadata(field):
        return False
    words = len(text.split()) + sum(not letter.isascii() for letter in text) / 2
    return words < _WORDS_OF_A_SENTENCE
