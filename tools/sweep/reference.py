"""What transformers makes of a dialogue, and which of its texts come out. Imports none of ours."""

import re
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import product
from json import dumps
from typing import Any

from tools.sweep.dialogues import Dialogue, Turn

_THINK = re.compile(r"<think>\s*(.*?)\s*</think>\s*", re.DOTALL)
# A Python literal, or JSON inside JSON, is not what a template means to write.
_MISSPELT = re.compile(r"""\{'type': 'text'|\{'harbour': '|\\"harbour""")


@dataclass(frozen=True)
class Spelling:
    """One of the ways in which callers of `apply_chat_template` write the same dialogue."""

    parts: bool
    arguments_as_text: bool
    no_content: bool  # beside calls, where it is empty
    empty_tools: bool
    adds_ids: bool
    adds_names: bool


@dataclass(frozen=True)
class Reference:
    tokenizer: Any
    dialogue: Dialogue
    spelling: Spelling

    def apply(self, messages: list[Turn] | None = None, **options: Any) -> Any:
        spelled = _spelled(messages or self.dialogue.messages, self.spelling)
        tools = self.dialogue.tools or ([] if self.spelling.empty_tools else None)
        return self.tokenizer.apply_chat_template(spelled, tools=tools, **options)

    def text(self, messages: list[Turn] | None = None, prompt: bool = False) -> str:
        """Empty if the template refuses it."""
        try:
            return str(self.apply(messages, tokenize=False, add_generation_prompt=prompt))
        except Exception:
            return ""


def find_reference(tokenizer: Any, dialogue: Dialogue) -> Reference | str:
    """The plainest spelling that comes out whole, or else why none does."""
    problem = "transformers fails"
    for spelling in _spellings(dialogue):
        reference = Reference(tokenizer, dialogue, spelling)
        text = reference.text()
        if not text or _MISSPELT.search(text):
            continue
        if not all(_needed(message, text) for message in dialogue.messages):
            problem = "transformers loses a part"
            continue
        # Without ids a template may leave out which call a result belongs to, but not get it wrong.
        linked = replace(reference, spelling=replace(spelling, adds_ids=True))
        signs = iter(linked.text() or text)
        return reference if all(sign in signs for sign in text) else linked
    return problem


def _spellings(dialogue: Dialogue) -> Iterator[Spelling]:
    calls = [call for message in dialogue.messages for call in message.get("tool_calls", [])]
    bare = any("id" not in call for call in calls)
    choices = [True, bool(calls), bool(calls), not dialogue.tools, bare, bare]
    for flags in sorted(product(*({False, matters} for matters in choices)), key=sum):
        yield Spelling(*flags)


def _spelled(messages: list[Turn], spelling: Spelling) -> list[Turn]:
    messages, unanswered, count = deepcopy(messages), [], 0
    for message in messages:
        for call in message.get("tool_calls", []):
            count += 1
            unanswered.append(call)
            if spelling.adds_ids:
                call.setdefault("id", f"call{count:05}")
            if spelling.arguments_as_text:
                function = call["function"]
                function["arguments"] = dumps(function["arguments"], ensure_ascii=False)
        if message["role"] == "tool":
            call = unanswered.pop(0)
            if spelling.adds_ids:
                message["tool_call_id"] = call["id"]
            if spelling.adds_names:
                message["name"] = call["function"]["name"]
        if spelling.no_content and not message["content"]:
            del message["content"]
        elif spelling.parts:
            message["content"] = [{"type": "text", "text": message["content"]}]
    return messages


def _own_text(message: Turn) -> str:
    return _THINK.sub("", message["content"]).strip()


def _reasoning(message: Turn) -> str:
    return str(message.get("reasoning") or "".join(_THINK.findall(message["content"])))


def _values(message: Turn) -> list[str]:
    calls = message.get("tool_calls", [])
    values = (value for call in calls for value in call["function"]["arguments"].values())
    return [str(value).split()[0] for value in values]  # some templates escape the Chinese


def texts_of(message: Turn) -> list[str]:
    """Those that occur nowhere else in the dialogue."""
    return list(filter(None, [_reasoning(message), _own_text(message), *_values(message)]))


def _needed(message: Turn, text: str) -> bool:
    if message.get("tool_calls"):
        names = [call["function"]["name"] for call in message["tool_calls"]]
        return all(part in text for part in [*names, *_values(message)])
    return message["role"] == "system" or _own_text(message) in text


def expected_notes(dialogue: Dialogue, text: str) -> Counter[str]:
    notes = Counter[str]()
    for message in dialogue.messages:
        notes["reasoning_left_out"] += _reasoning(message) not in text
        notes["text_left_out"] += _own_text(message) not in text
    for function in (tool["function"] for tool in dialogue.tools or []):
        parameters = function["parameters"]["properties"]
        described = [entry["description"] for entry in [function, *parameters.values()]]
        if not all(part in text for part in [function["name"], *parameters, *described]):
            notes["tools_left_out"] = 1
    return +notes
