"""Changes some values of a YAML file, and keeps its comments, anchors and quotes."""

import io
import json
import pickle
from collections.abc import Iterator
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq, merge_attrib
from ruamel.yaml.error import YAMLError
from ruamel.yaml.scalarint import ScalarInt
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from converters.core.errors import MindshardError
from converters.core.files.typed_yaml import parse_own_yaml
from converters.trainers.config import content_with_bases
from converters.trainers.edits import REMOVED, Keys, SameAs, YamlEdit

# A conversion tries its edits twice before it makes them, and ruamel is slow.
_recent: dict[tuple[str, bytes, str], tuple[str, tuple[str, ...]]] = {}
_MOST_RECENT = 64


def edited_yaml(path: Path, edits: list[YamlEdit]) -> tuple[str, tuple[str, ...]]:
    """The new text, and a line for each value that has changed."""
    try:
        source = path.read_text("utf-8-sig")
    except ValueError as error:
        raise MindshardError(f"{path}: cannot be rewritten: {error}") from error
    content = content_with_bases(path)
    key = source, pickle.dumps(content), repr(edits)
    if key not in _recent:
        if len(_recent) >= _MOST_RECENT:
            del _recent[next(iter(_recent))]
        _recent[key] = _edited(path, source, content, edits)
    return _recent[key]


def _edited(
    path: Path, source: str, expected: dict[str, Any], edits: list[YamlEdit]
) -> tuple[str, tuple[str, ...]]:
    library = YAML()
    library.preserve_quotes, library.width = True, 1 << 20
    library.boolean_representation = ["False", "True"]  # type: ignore[attr-defined]
    library.indent(mapping=2, sequence=4, offset=2)
    try:
        document = library.load(source)
    except (YAMLError, ValueError) as error:
        raise MindshardError(f"{path}: cannot be rewritten: {error}") from error
    changes = []
    if document.pop("base_config", None):
        _inherit(document, expected, {})
        changes.append("base_config: written out, since its paths start at the old file")
    for edit in edits:
        old, new = _found(expected, edit.keys), _plain(edit.value, expected)
        if repr(old) != repr(new):  # since 1 == True
            changes += _write_out_merges(document, edit)
            changes += _changes(edit.keys, old, new)
            for keys in _apply(document, edit):
                _set(expected, keys, new, dict)
    library.dump(document, text := io.StringIO())
    # MindFormers reads YAML 1.1 with PyYAML, and this library writes 1.2.
    if differing := next(_differences(parse_own_yaml(text.getvalue()), expected), None):
        raise MindshardError(
            f"{path}: rewriting it would also change {'.'.join(map(str, differing))}. "
            "Write that value out in full, with no anchor, and put it in quotes if it is a text."
        )
    return text.getvalue(), tuple(changes)


def _inherit(document: Any, merged: dict[str, Any], nodes: dict[int, Any]) -> None:
    """What is one object in `merged` stays one. `nodes` has those written so far."""
    for key, value in merged.items():
        if isinstance(value, dict) and id(value) in nodes:
            document.setdefault(key, nodes[id(value)])
        elif isinstance(value, dict) and isinstance(document.get(key, {}), dict):
            nodes[id(value)] = document.setdefault(key, CommentedMap())
            _inherit(document[key], value, nodes)
        elif key not in document:
            document[key] = _node(value, document)


def _write_out_merges(document: Any, edit: YamlEdit) -> Iterator[str]:
    """Through `<<`, an edit would reach other blocks, and a removed key would come back."""
    block = _found(document, edit.keys[:-1])
    if not isinstance(block, CommentedMap):
        return
    merging, block._ref = block._ref, []  # the library's list of the blocks that merge this one
    for node in [*merging, block] if edit.value is REMOVED else merging:
        if getattr(node, merge_attrib, None):
            node.update(dict(node))  # which makes each key its own
            delattr(node, merge_attrib)
            node.fa.set_block_style()
            for keys in islice(_places_of(node, document), 1):
                yield f"{'.'.join(map(str, keys)) or 'top level'}: `<<` written out"


def _found(content: Any, keys: Keys) -> Any:
    for key in keys:
        content = content.get(key, REMOVED) if isinstance(content, dict) else REMOVED
    return content


def _plain(value: Any, content: Any) -> Any:
    if isinstance(value, list):
        return [_plain(entry, content) for entry in value]
    return _found(content, value.keys) if isinstance(value, SameAs) else value


def _node(value: Any, document: Any) -> Any:
    if isinstance(value, dict):
        return CommentedMap({key: _node(inner, document) for key, inner in value.items()})
    if isinstance(value, list):
        node = CommentedSeq(_node(entry, document) for entry in value)
        if not any(isinstance(entry, dict) for entry in value):
            node.fa.set_flow_style()
        return node
    if isinstance(value, SameAs):
        return _found(document, value.keys)
    if isinstance(value, float):  # PyYAML takes this library's own spelling, 1e-08, for text
        return YAML().load(yaml.safe_dump(value))
    return DoubleQuotedScalarString(value) if isinstance(value, str) else value


def _apply(document: Any, edit: YamlEdit) -> list[Keys]:
    """Returns where it has changed something."""
    old, new, places = _found(document, edit.keys), _node(edit.value, document), [edit.keys]
    if edit.with_aliases and isinstance(old, ScalarInt) and old.yaml_anchor():
        new, places = ScalarInt(new, anchor=old.yaml_anchor().value), [*_places_of(old, document)]
    comment = _take_last_comment(old)  # it is about whatever comes next
    for keys in places:
        _set(document, keys, new, CommentedMap)
    if comment and isinstance(new, CommentedMap):
        new.ca.items[[*new][-1]] = [None, None, comment, None]
    elif comment and new is not REMOVED:
        _found(document, edit.keys[:-1]).ca.items[edit.keys[-1]] = [None, None, comment, None]
    return places


def _places_of(node: Any, content: Any, keys: Keys = ()) -> Iterator[Keys]:
    if content is node:
        yield keys
    elif isinstance(content, dict | list):
        for key, inner in content.items() if isinstance(content, dict) else enumerate(content):
            yield from _places_of(node, inner, (*keys, key))


def _take_last_comment(node: Any) -> Any:
    """The library hangs the lines after a block on that block's last value."""
    if not isinstance(node, CommentedMap | CommentedSeq) or not node or node.fa.flow_style():
        return None
    last, slot = ([*node][-1], 2) if isinstance(node, CommentedMap) else (len(node) - 1, 0)
    comment = _take_last_comment(node[last]) or node.ca.items.get(last, [None] * 4)[slot]
    if comment and "\n" in comment.value:
        comment.value = comment.value[comment.value.index("\n") :]
    return comment


def _set(content: Any, keys: Keys, value: Any, mapping: type) -> None:
    for key in keys[:-1]:
        if isinstance(content, dict) and not isinstance(content.get(key), dict | list):
            content[key] = mapping()
        content = content[key]
    if value is REMOVED:
        del content[keys[-1]]
    else:
        content[keys[-1]] = value


def _differences(first: Any, second: Any, keys: Keys = ()) -> Iterator[Keys]:
    if isinstance(first, dict) and isinstance(second, dict):
        for key in first | second:
            yield from _differences(first.get(key, REMOVED), second.get(key, REMOVED), (*keys, key))
    elif isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        for place, pair in enumerate(zip(first, second, strict=True)):
            yield from _differences(*pair, (*keys, place))
    elif isinstance(first, date) and isinstance(second, str):  # we read a date as its text
        yield from _differences(first, yaml.safe_load(second), keys)
    elif first != second and repr(first) != repr(second):  # since NaN != NaN
        yield keys


def _changes(keys: Keys, old: Any, new: Any) -> Iterator[str]:
    """A block that keeps its type is told key by key."""
    if isinstance(old, dict) and isinstance(new, dict) and old.get("type") == new.get("type"):
        for key in old | new:
            before, after = old.get(key, REMOVED), new.get(key, REMOVED)
            if repr(before) != repr(after):
                yield from _changes((*keys, str(key)), before, after)
    else:
        yield f"{'.'.join(keys)}: {_shown(new)} (was {_shown(old)})"


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return f"{value.get('type')} with {', '.join(str(key) for key in value if key != 'type')}"
    return "not set" if value is REMOVED else json.dumps(value, ensure_ascii=False, default=str)
