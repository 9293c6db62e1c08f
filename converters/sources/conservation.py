"""Each text of a record is in its item once, or else it is named. This one check serves all forms.

A form says which fields it took. Here their values are held against what it made of them.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from converters.core.conversation import Conversation, Document, Item, Message
from converters.sources.containers.chunks import parse_json_text
from converters.sources.fields import fold, is_switch
from converters.sources.leftovers import Leftovers, message_texts

ANY_ENTRY = "*"  # in a path, as in a filter
# These say what a text is, and are no text themselves.
_LABEL_KEYS = frozenset({"type", "status", "format", "media_type", "mime_type", "mimetype"})
# Definitions are passed on as they are, and would be most of the texts to look for.
_TOOL_KEYS = ("tools", "functions")


class Conservation:
    def __init__(self, leftovers: Leftovers, role_keys: Collection[str], tools_field: str) -> None:
        self._leftovers = leftovers
        self._skipped = _LABEL_KEYS.union(_TOOL_KEYS, role_keys, leftovers.ignored)
        self._skips_tools = fold(tools_field).rpartition(".")[2] in _TOOL_KEYS

    def is_word_for_word(self, fields: dict[str, Any], item: Item) -> bool:
        """Nearly every record is just its messages' texts, and this is quick to see."""
        if not isinstance(item, Conversation):
            return isinstance(item, Document) and [*fields.values()] == [item.text]
        given: list[str] = []
        self._gather(fields, given)
        said = [message.content for message in item.messages]
        if given == said:
            return True
        said = [*filter(None, message_texts(item.every_message()))]
        self._gather(self._leftovers.explained, said)
        for marker in self._leftovers.markers:
            given = [text for whole in given for p in marker.split(whole) if (text := p.strip())]
        return given == said or (len(given) == len(said) and sorted(given) == sorted(said))

    def _gather(self, value: Any, texts: list[str]) -> None:
        skipped = self._skipped
        for entry in value if type(value) is list else (value,):
            if type(entry) is dict:
                for key in entry:  # faster than `items`, as half of the keys are skipped
                    if key in skipped:
                        continue
                    if type(inner := entry[key]) is not str:
                        self._gather(inner, texts)
                    elif inner:
                        texts.append(inner)
            elif type(entry) is str:
                texts.append(entry)
            elif isinstance(entry, list | tuple):
                self._gather(list(entry), texts)

    def check(self, fields: dict[str, Any], item: Item) -> tuple[dict[str, str], bool]:
        """The paths with a lost text, each with the first; and whether any text is used twice."""
        leftovers = self._leftovers
        texts: list[str] = []
        _add_texts([item, *leftovers.explained, *[value for _, value in leftovers.found]], texts)
        if isinstance(item, Conversation) and not self._skips_tools:
            _add_texts(item.tools or (), texts)
        kept = dict.fromkeys(texts)
        given: list[tuple[str, str]] = []
        for name, value in fields.items():
            if name not in _TOOL_KEYS:
                self._add_given(name, value, kept, given)
        own = {text for _, text in given}
        missing = [entry for entry in given if entry[1] not in kept]
        if len(own) < len(given):  # one field may repeat another, but not itself
            counts = Counter(texts)
            missing += [entry for entry, n in Counter(given).items() if 0 < counts[entry[1]] < n]
        # Only a text that the form has put together can hold one of the record's as a part.
        lost = _not_within(missing, [text for text in kept if text not in own]) if missing else {}
        return lost, len(kept) < len(texts) and _is_doubled(item, given)

    def _add_given(
        self, path: str, value: Any, kept: Collection[str], given: list[tuple[str, str]]
    ) -> None:
        """A text that was not kept as it is may hold JSON, or turns between markers."""
        if isinstance(value, str):
            if (text := value.strip()) in kept:
                given.append((path, text))
            elif text in ("", "null") or ("." not in path and is_switch(text)):
                return  # a table has only text, also for no value and for a setting
            elif (within := self._given_as_json(path, text, kept)) is not None:
                given += within
            else:
                for marker in self._leftovers.markers:
                    if len(pieces := marker.split(text)) > 1:
                        for piece in pieces:
                            self._add_given(path, piece, kept, given)
                        return
                given.append((path, text))
        elif isinstance(value, dict):
            for key, inner in value.items():
                if key not in self._skipped and (name := fold(key)) not in self._skipped:
                    self._add_given(f"{path}.{name}", inner, kept, given)
        elif isinstance(value, (list, tuple)):
            for inner in value:
                self._add_given(f"{path}.{ANY_ENTRY}", inner, kept, given)

    def _given_as_json(
        self, path: str, text: str, kept: Collection[str]
    ) -> list[tuple[str, str]] | None:
        """None if it is no JSON, or was kept unparsed. The search for that is slow, and so last."""
        parsed = parse_json_text(text) if text[0] in '[{"' else None
        if not isinstance(parsed, (list, dict, str)):
            return None
        within: list[tuple[str, str]] = []
        self._add_given(path, parsed, kept, within)
        is_found = all(inner in kept for _, inner in within)
        return within if is_found or not any(text in own for own in kept) else None


def _not_within(given: list[tuple[str, str]], composed: list[str]) -> dict[str, str]:
    joined, place = "\n".join(composed), 0  # parts come in order, which keeps the search linear
    lost: dict[str, str] = {}
    for path, text in given:
        if path in lost:
            continue
        if (found := joined.find(text, place)) >= 0:
            place = found
        elif text not in joined and json.dumps(text, ensure_ascii=False)[1:-1] not in joined:
            lost[path] = text
    return lost


def _is_doubled(item: Item, given: list[tuple[str, str]]) -> bool:
    """A tool's result does not count: its text may be made of a number."""
    messages = item.messages if isinstance(item, Conversation) else []
    texts = message_texts(message for message in messages if message.role != "tool")
    spoken = [text.strip() for text in texts if text]
    if len(set(spoken)) == len(spoken):
        return False
    counts = Counter(text for _, text in given)
    return any(text and 0 < counts[text] < count for text, count in Counter(spoken).items())


def _add_texts(values: Iterable[Any], texts: list[str]) -> None:
    """Every text within items, or within any values of a record."""
    for value in values:
        if isinstance(value, Message):
            texts += map(str.strip, filter(None, message_texts([value])))
            if value.tool_calls or value.images or value.name or value.tool_call_id:
                calls = [(call.name, call.arguments, call.id) for call in value.tool_calls]
                _add_texts((calls, value.images, value.name, value.tool_call_id), texts)
        elif isinstance(value, str):
            texts += [value.strip()] * bool(value)
        elif isinstance(value, (list, tuple)):
            _add_texts(value, texts)
        elif isinstance(value, dict):
            _add_texts(value.values(), texts)
        elif isinstance(value, Conversation):
            _add_texts((*value.every_message(), *(value.template_args or {}).values()), texts)
        elif isinstance(value, Document):
            texts.append(value.text.strip())
