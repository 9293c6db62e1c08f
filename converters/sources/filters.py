"""Filters on a record's own fields.

conversations.0.value matches 请         a regular expression, at the start of the text
conversations.any.value matches .*翻译   `any` or `all` of a list
chars(conversations.*.value) < 200      `*` sums over a list; `<` and `>` are strict
tokens(output) > 10
label == true                           also != and, for numbers, < <= > >=
"""

import json
import operator
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from converters.core.errors import DroppedRecord, MalformedRecord, MindshardError
from converters.core.notices import drop_reason
from converters.sources.fields import as_list, as_object, as_text, fold, folded, listed, wrong_kind

_FILTERED = drop_reason("filtered", "a filter excludes them")

_MATCHES = re.compile(r"\s*(\S+) +matches (.*)", re.DOTALL)
_COUNTS = re.compile(r"\s*(chars|tokens)\(([^()]+)\)\s*([<>])\s*(\d+)\s*")
_COMPARES = re.compile(r"\s*([^\s()=!<>]+)\s*(==|!=|<=|>=|<|>)\s*(\S.*?)\s*", re.DOTALL)
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

TokenCounter = Callable[[list[str]], int]


def compile_pattern(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.DOTALL)
    except re.error as error:
        raise MindshardError(f"{pattern!r} is no regular expression: {error}.") from error


def _literal(rule: str, sign: str, text: str) -> Any:
    with suppress(ValueError):
        value = json.loads(text if text.startswith('"') else text.lower())
        if type(value) in ((bool, int, float, str) if sign in ("==", "!=") else (int, float)):
            return value
    raise MindshardError(
        f'filter {rule!r}: compare with a number; after == or != also with true, false or "text".'
    )


class Filter:
    def __init__(self, rule: str, count_tokens: TokenCounter) -> None:
        self._rule = rule
        self._test: Callable[[list[Any]], bool]
        if match := _MATCHES.fullmatch(rule):
            path, pattern = match[1], compile_pattern(match[2])
            self._test = lambda texts: bool(texts and pattern.match(self._texts(texts)[0]))
        elif count := _COUNTS.fullmatch(rule):
            path, sign, bound = count[2], -1 if count[3] == "<" else 1, int(count[4])
            measure = count_tokens if count[1] == "tokens" else lambda texts: sum(map(len, texts))
            self._test = lambda texts: sign * (measure(self._texts(texts)) - bound) > 0
        elif match := _COMPARES.fullmatch(rule):
            path, compare = match[1], _OPERATORS[match[2]]
            wanted = _literal(rule, match[2], match[3])
            self._test = lambda values: self._compares(values[0], compare, wanted)
        else:
            raise MindshardError(
                f"filter {rule!r}: write `FIELD matches REGEX`, `chars(FIELD) < N`, "
                "`tokens(FIELD) > N` or `FIELD == true`."
            )
        self._steps = fold(path).split(".")
        self.path, self.root = fold(path), self._steps[0]
        after_sum = self._steps[self._steps.index("*") :] if "*" in self._steps else []
        if (match and after_sum) or {"any", "all"} & set(after_sum):
            raise MindshardError(
                f"filter {rule!r}: `*` sums lengths, after any `any` or `all`. "
                "To match the texts of a list, use `any` or `all`."
            )

    def check(self, record: dict[str, Any]) -> None:
        if not self._holds(record, self._steps):
            raise DroppedRecord(_FILTERED, f"it fails the filter {self._rule}")

    def _holds(self, value: Any, steps: list[str]) -> bool:
        for number, step in enumerate(steps):
            if step in ("any", "all"):
                items = self._reach(value, [*steps[:number], "*"])
                results = (self._holds(item, steps[number + 1 :]) for item in items)
                return any(results) if step == "any" else all(results)
        found = self._reach(value, steps)
        if not found and "*" not in steps:  # an index past the end
            return False
        return self._test(found)

    def _texts(self, values: list[Any]) -> list[str]:
        return [as_text(self.path, value) for value in values]

    def _compares(self, value: Any, compare: Callable[[Any, Any], bool], wanted: Any) -> bool:
        if isinstance(wanted, str):
            return compare(as_text(self.path, value), wanted)
        if isinstance(value, str):  # a table has only text
            if not value.strip():
                return compare is operator.ne
            with suppress(ValueError):
                value = json.loads(fold(value))
        if not isinstance(value, int | float):
            raise wrong_kind(self.path, value, "a number, true or false")
        return compare(value, wanted)

    def _reach(self, value: Any, steps: list[str]) -> list[Any]:
        values, field = [value], self.path
        for step in steps:
            if step == "*":
                values = [item for value in values for item in as_list(field, value)]
            elif re.fullmatch(r"-?\d+", step):
                lists, place = [as_list(field, value) for value in values], int(step)
                values = [items[place] for items in lists if -len(items) <= place < len(items)]
            else:
                values = [self._field(as_object(field, value), step) for value in values]
        return values

    def _field(self, fields: dict[str, Any], name: str) -> Any:
        if name not in map(fold, fields):
            raise MalformedRecord(
                f"filter `{self._rule}` needs the field '{name}', but found {listed(fields)}"
            )
        value = folded(fields).get(name)
        return "" if value is None else value
