"""Lists of turns: ShareGPT's `from`/`value`, OpenAI's `role`/`content`, and whole exchanges."""

from typing import Any, ClassVar, NamedTuple

from converters.core.conversation import Message, Role, ToolCall
from converters.core.errors import MalformedRecord
from converters.core.notices import Notice
from converters.core.recipe import Source
from converters.sources.fields import as_list, as_object, as_text, brief, fold, unpacked, wrong_kind
from converters.sources.forms.answer_fields import WEIGHTS, take_reasoning, take_weight
from converters.sources.forms.calls import read_call_turn, read_calls, read_tools
from converters.sources.forms.exchanges import read_exchange
from converters.sources.forms.parts import fill_result, holds_results, read_parts
from converters.sources.forms.responses import ITEM_TYPES, added_by, read_item
from converters.sources.leftovers import TURN, Leftovers

ROLE_KEYS, TEXT_KEYS = ("from", "role"), ("value", "content")
SYSTEM_ROLES = ("system", "developer")
_ROLE_NAMES: dict[Role, tuple[str, ...]] = {
    "system": SYSTEM_ROLES,
    "user": ("user", "human"),
    "assistant": ("assistant", "gpt", "bot", "model"),
    "tool": ("tool", "observation", "function", "function_response", "tool_response", "ipython"),
}
_CALL_ROLES = ("function_call", "tool_call")
_OTHER_TEXT_KEYS = ("text", "parts")


class UnknownRole(MalformedRecord):
    speaker = ""


class Turn(NamedTuple):
    place: str
    fields: dict[str, Any]
    role_key: str
    text_key: str

    @property
    def text(self) -> tuple[str, Any]:
        """Its place and its value."""
        return f"{self.place}.{self.text_key}", self.fields.get(self.text_key)


class TurnReader:
    """It also gathers what the turns of the present record hold beside messages."""

    only_optional_fields: ClassVar[tuple[str, ...] | None] = None  # if forms may use no others

    def __init__(self, source: Source, reads_pairs: bool = False) -> None:
        self.reads_pairs = reads_pairs
        self._roles = {name: role for role, names in _ROLE_NAMES.items() for name in names}
        own = {fold(name): role for name, role in source.roles.items() if role != "call"}
        # "*" is every other speaker, whatever it is called.
        self._roles = own if own.get("*") == "user" else self._roles | own
        callers = {fold(name) for name, role in source.roles.items() if role == "call"}
        self._roles = {name: role for name, role in self._roles.items() if name not in callers}
        self._callers = callers.union(_CALL_ROLES) - self._roles.keys()
        self.has_one_system, self.names_label = source.llama_factory, "label" in source.fields
        self._role_keys, self._text_keys = turn_keys(source)
        self._key_pairs = list(zip(self._role_keys, self._text_keys, strict=False))
        self.leftovers = Leftovers(source.ignore_fields)
        self.tools: list[dict[str, Any]] = []  # GLM-4 lists them in its system turn
        self.notes: list[Notice] = []
        self.rejected: Any = None  # Qianfan has it in the last exchange

    def start_record(self) -> None:
        self.tools, self.notes, self.rejected = [], [], None
        self.leftovers.found, self.leftovers.explained, self.leftovers.markers = [], [], []

    def knows_role(self, speaker: object) -> bool:
        return fold(speaker) in self._roles or fold(speaker) in self._callers

    def read(self, field: str, value: Any) -> list[Message]:
        """`value` is a list of turns, or an object that has them in `messages`."""
        turns = value if type(value) is list else self._unwrapped(field, unpacked(field, value))
        if simple := self._read_simple(turns):
            return simple
        messages: list[Message] = []
        for number, turn in enumerate(turns):
            may_go_on = messages and messages[-1].reasoning  # see `_joined`
            if not may_go_on and (simple := self._read_simple([turn])):
                messages += simple
            else:
                self._add(messages, f"{field}[{number}]", turn, number == len(turns) - 1)
        return messages

    def _unwrapped(self, field: str, value: Any) -> list[Any]:
        if not (isinstance(value, dict) and "messages" in value):
            return as_list(field, value)
        fields = self.leftovers.fields_of(value)
        self._take_tools(field, fields)
        turns = as_list(f"{field}.messages", fields.pop("messages", None))
        self.leftovers.add(fields, TURN)
        return turns

    def _take_tools(self, place: str, fields: dict[str, Any]) -> bool:
        tools = read_tools(f"{place}.tools", fields.pop("tools", None), self.leftovers)
        self.tools += [tool for tool in tools if tool not in self.tools]
        return bool(tools)

    def _read_simple(self, turns: list[Any]) -> list[Message] | None:
        """Nearly every turn is just a known role and its text."""
        roles = self._roles
        for role_key, text_key in self._key_pairs:
            try:
                if role_key not in turns[0]:
                    continue
                simple = [
                    Message(roles[turn[role_key]], text)
                    for turn in turns
                    if len(turn) == 2 and type(text := turn[text_key]) is str
                ]
            except (KeyError, TypeError, IndexError):
                continue
            if len(simple) == len(turns):
                return simple
        return None

    def _add(self, messages: list[Message], place: str, value: Any, is_last: bool) -> None:
        if not isinstance(value, dict):
            raise wrong_kind(place, value, "an object with a role and a text")
        fields = self.leftovers.fields_of(value)
        for key, usual in (("type", "message"), ("status", "completed")):  # of a Responses item
            if fields.get(key) == usual:
                del fields[key]
        if "parts" in fields and self._role_keys == ROLE_KEYS and "from" not in fields:
            fields.setdefault("role", "user")  # Gemini's default
        has_weight = not fields.keys().isdisjoint(WEIGHTS)
        if role_key := next((key for key in self._role_keys if key in fields), None):
            usual_key = self._text_keys[-1 if role_key == "role" else 0]
            keys = self._text_keys + _OTHER_TEXT_KEYS * (len(self._text_keys) > 1)
            text_key = next((key for key in keys if key in fields), usual_key)
            new = self._messages(Turn(place, fields, role_key, text_key))
        elif fields.get("type") in ITEM_TYPES:
            new = added_by(read_item(place, fields, self.leftovers), messages)
        else:
            if is_last and "chosen" in fields:
                self.rejected = fields.pop("rejected", None)
            new = read_exchange(place, fields)
        for message in new:
            if not (messages and _joined(messages[-1], message, has_weight)):
                messages.append(message)
        self.leftovers.add(fields, TURN)

    def _messages(self, turn: Turn) -> list[Message]:
        place, fields = turn.place, turn.fields
        text_place, text = turn.text
        speaker = fields.pop(turn.role_key)
        fields.pop(turn.text_key, None)
        if fold(speaker) in self._callers:
            message = read_call_turn(text_place, text, self.leftovers)
            message.trained = take_weight(place, fields)
            message.reasoning = message.reasoning or take_reasoning(fields)
            return [message]
        role = self._roles.get(fold(speaker)) or self._roles.get("*")
        if role is None:
            fault = UnknownRole(
                f"field '{place}.{turn.role_key}' holds the unknown role {brief(speaker)}"
            )
            fault.speaker = str(speaker)
            raise fault
        message = Message(role, "")
        if isinstance(fields.get("name"), str):
            message.name = fields.pop("name")
        if role == "assistant":
            return self._answer(message, turn, text)
        if role == "tool" and text is None and "observation" in fields:
            return self._call_and_result(message, place, fields)
        # Only answers are trained, so a weight of 0 here says nothing new.
        for key in [key for key in WEIGHTS if fields.get(key) == 0]:
            del fields[key]
        if role == "tool" and not holds_results(text):
            identity = fields.pop("tool_call_id", None)
            message.tool_call_id = None if identity is None else str(identity)
            fill_result(message, text_place, text, self.leftovers)
            return [message]
        if role == "system" and self._take_tools(place, fields) and not text:
            return []
        return self._with_content(message, text_place, text)

    def _answer(self, message: Message, turn: Turn, text: Any) -> list[Message]:
        place, fields = turn.place, turn.fields
        key = "tool_calls" if fields.get("tool_calls") else "function_call"
        message.tool_calls = read_calls(f"{place}.{key}", fields.pop(key, None), self.leftovers)
        message.reasoning, message.trained = take_reasoning(fields), take_weight(place, fields)
        return self._with_content(message, turn.text[0], text)

    def _with_content(self, message: Message, place: str, text: Any) -> list[Message]:
        if isinstance(text, list):
            return read_parts(message, place, text, self.leftovers)
        message.content = as_text(place, text, "" if message.tool_calls else None)
        return [message]

    def _call_and_result(
        self, result: Message, place: str, fields: dict[str, Any]
    ) -> list[Message]:
        """ChatGLM3 has both in one turn."""
        arguments = as_object(f"{place}.parameters", fields.pop("parameters", {}))
        call = ToolCall(as_text(f"{place}.name", result.name), arguments)
        fill_result(result, f"{place}.observation", fields.pop("observation"), self.leftovers)
        return [Message("assistant", "", take_weight(place, fields), (call,)), result]


def turn_keys(source: Source) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The keys that may hold a turn's role, and those that may hold its text."""
    role, text = source.fields.get("role"), source.fields.get("content")
    return (
        ROLE_KEYS if role is None else (fold(role),),
        TEXT_KEYS if text is None else (fold(text),),
    )


def _joined(answer: Message, rest: Message, has_weight: bool) -> bool:
    """Calls go on from an answer, and an answer from its reasoning: the model must not stop."""
    if not (answer.role == rest.role == "assistant") or rest.reasoning:
        return False
    if answer.reasoning and not (answer.content or answer.tool_calls) and answer.trained:
        answer.content, answer.tool_calls = rest.content, rest.tool_calls
        answer.trained, answer.name, answer.images = rest.trained, rest.name, rest.images
        return True
    if not rest.tool_calls or rest.content.strip():
        return False
    # As in ms-swift, the weight of the first of several calls holds for all.
    if rest.trained != answer.trained and (has_weight or not answer.tool_calls):
        return False
    answer.tool_calls += rest.tool_calls
    return True
