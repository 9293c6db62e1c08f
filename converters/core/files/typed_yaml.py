"""Users' YAML files, checked against our types, with a suggestion for a misspelt key."""

import copy
import difflib
import re
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml
from msgspec import inspect

from converters.core.errors import MindshardError

T = TypeVar("T")
_MOST_BYTES = 1 << 20
_MOST_VALUES = 100_000


def parse_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            text = file.read(_MOST_BYTES + 1)
        if len(text) > _MOST_BYTES:
            raise MindshardError(f"{path}: is larger than 1 MiB. Is this the right file?")
        content = copy.deepcopy(_parsed(text))
    except OSError as error:
        raise MindshardError(f"{path}: cannot be read: {error.strerror}.") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise MindshardError(f"{path}: is not valid UTF-8 YAML: {error}") from error
    _refuse_alias_bomb(path, content)
    return content


@lru_cache(16)
def _parsed(text: bytes) -> Any:
    """A command reads a training YAML several times, and a copy costs far less than a parse."""
    return yaml.load(text, _UniqueKeyLoader)


def parse_own_yaml(text: str | bytes) -> Any:
    """Through libyaml, which is ten times as fast. A user's deep nesting would crash that."""
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


class _UniqueKeyLoader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """PyYAML would silently keep the last of two equal keys. No `<<` is merged in yet."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key.value, str) and key.value in seen and key.value != "<<":
                raise yaml.MarkedYAMLError(
                    None, None, f"{key.value!r} is set twice", key.start_mark
                )
            seen.add(str(key.value))
        return node


_UniqueKeyLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def _refuse_alias_bomb(path: Path, content: Any) -> None:
    pending, count = [content], 0
    while pending:
        value, count = pending.pop(), count + 1
        if count + len(pending) > _MOST_VALUES:
            raise MindshardError(f"{path}: expands to more than {_MOST_VALUES:,} values.")
        if isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value


def read_yaml(path: Path, kind: type[T]) -> T:
    return checked(parse_yaml(path), kind, str(path))


def checked(content: Any, kind: type[T], where: str, strict: bool = True) -> T:
    """Unless `strict`, a number may be a text: to YAML 1.1, `1e-6` is one."""
    try:
        return msgspec.convert(content, kind, strict=strict)
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$.", "`")
        raise MindshardError(f"{where}: {problem}.{_suggestion(problem, kind)}") from error


def _suggestion(problem: str, kind: type) -> str:
    """Only what would be right in the very place of the mistake."""
    wrong = re.search(r"(unknown field `|Invalid enum value ')(.*?)[`']", problem)
    if not wrong:
        return ""
    place = re.search(r" - at (?:`key` in )?`(.*)`$", problem)
    here = re.sub(r"\[.*?\]|\$", "", place[1]) if place else ""
    known = _words_by_place(inspect.type_info(kind))
    close = difflib.get_close_matches(wrong[2].lower(), known.get(here, ()), n=1)
    hint = f" Did you mean `{close[0]}`?" if close else ""
    homes = sorted((path for path, words in known.items() if wrong[2] in words), key=len)
    if homes and "field" in wrong[1]:
        return f" That key belongs {f'under `{homes[0]}`' if homes[0] else 'at the top'}.{hint}"
    return hint


def _words_by_place(kind: inspect.Type, path: str = "") -> dict[str, list[str]]:
    """The keys or the choices that each place takes. A path is like `sources.template`."""
    words, inner = list[str](), list[tuple[inspect.Type, str]]()
    if isinstance(kind, inspect.StructType):
        words = [field.name for field in kind.fields]
        inner = [(field.type, f"{path}.{field.name}".lstrip(".")) for field in kind.fields]
    elif isinstance(kind, inspect.LiteralType):
        words = list(map(str, kind.values))
    elif isinstance(kind, inspect.UnionType):
        inner = [(option, path) for option in kind.types]
    elif isinstance(kind, inspect.ListType):
        inner = [(kind.item_type, path)]
    elif isinstance(kind, inspect.DictType):
        inner = [(kind.key_type, path), (kind.value_type, path)]
    found = {path: words}
    for entry in inner:
        for place, more in _words_by_place(*entry).items():
            found[place] = [*found.get(place, ()), *more]
    return found
