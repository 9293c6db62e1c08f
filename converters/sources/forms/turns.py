"""Lists of turns: ShareGPT's `from`/`value`, OpenAI's `role`/`content`, and whole exchanges."""

from typing import Any, ClassVar, NamedTuple

from converters.core.conversation import Message, Role, ToolCall
from converters.core.errors import MalformedRecord
from converters.core.notices import Notice
from converters.core.recipe import Source
from converters.sources.fields import as_list, as_object, as_text, brief, fold, listed, wrong_kind
from converters.sources.forms.calls import read_calls, read_tools
from converters.sources.forms.parts import fill_result, read_parts
from converters.sources.leftovers import TURN, Leftovers

ROLE_KEYS, TEXT_KEYS = ("from", "role"), ("value", "content")
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
REASONING = (*_REASONING_KEYS, "complex_cot")  # beside an answer that is no turn
_ROLE_NAMES: dict[Role, tuple[str, ...]] = {
    "system": ("system", "developer"),
    "user": ("user", "human"),
    "assistant": ("assistant", "gpt"),
    "tool": ("tool", "observation", "function", "function_response", "tool_response", "ipython"),
}
_CALL_ROLES = ("function_call", "tool_call")
_WEIGHT_KEYS = ("weight", "loss", "train", "loss_weight", "loss_scale", "output_with_loss")
_EXCHANGES = (
    *(("human", "assistant"), ("user", "assistant"), ("input", "output")),
    *(("query", "response"), ("question", "answer")),
)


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
        self.leftovers = Leftovers(source.ignore_fields)
        self.tools: list[dict[str, Any]] = []  # GLM-4 lists them in its system turn
        self.notes: list[Notice] = []

    def read(self, field: str, value: Any) -> list[Message]:
        turns = value if type(value) is list else as_list(field, value)
        if simple := self._read_simple(turns):
            return simple
        messages: list[Message] = []
        for number, turn in enumerate(turns):
            self._add(messages, f"{field}[{number}]", turn)
        return messages

    def _read_simple(self, turns: list[Any]) -> list[Message] | None:
        """Nearly every turn is just a known role and its text."""
        roles = self._roles
        for role_key, text_key in zip(self._role_keys, self._text_keys, strict=False):
            try:
                simple = [
                    Message(roles[turn[role_key]], turn[text_key])
                    for turn in turns
                    if len(turn) == 2 and type(turn[text_key]) is str
                ]
            except (KeyError, TypeError, IndexError):
                continue
            if len(simple) == len(turns):
                return simple
        return None

    def _add(self, messages: list[Message], place: str, value: Any) -> None:
        if not isinstance(value, dict):
            raise wrong_kind(place, value, "an object with a role and a text")
        fields = self.leftovers.fields_of(value)
        role_key = next((key for key in self._role_keys if key in fields), None)
        if role_key is None:
            messages += self._exchange(place, fields)
        else:
            usual_key = self._text_keys[-1 if role_key == "role" else 0]
            keys = [*self._text_keys, *["text"] * (len(self._text_keys) > 1)]
            text_key = next((key for key in keys if key in fields), usual_key)
            has_weight = not fields.keys().isdisjoint(_WEIGHT_KEYS)
            for message in self._messages(Turn(place, fields, role_key, text_key)):
                if not (messages and _joined(messages[-1], message, has_weight)):
                    messages.append(message)
        self.leftovers.add(fields, TURN)

    def _exchange(self, place: str, fields: dict[str, Any]) -> list[Message]:
        """A question and its answer in one object, as Firefly and xtuner have them."""
        keys = next((pair for pair in _EXCHANGES if fields.keys() >= set(pair)), None)
        if keys is None:
            raise MalformedRecord(
                f"field '{place}' has no '{self._role_keys[0]}', only {listed(fields)}. "
                "Name a turn's fields with --field role=NAME --field content=NAME"
            )
        system = as_text(f"{place}.system", fields.pop("system", None), "")
        question, answer = (as_text(f"{place}.{key}", fields.pop(key)) for key in keys)
        reply = Message("assistant", answer, _is_trained(place, fields))
        reply.reasoning = take_reasoning(fields)
        return [
            *[Message("system", system)] * bool(system.strip()),
            Message("user", question),
            reply,
        ]

    def _messages(self, turn: Turn) -> list[Message]:
        place, fields = turn.place, turn.fields
        text_place, text = turn.text
        fields.pop(turn.text_key, None)
        speaker = fields.pop(turn.role_key)
        if fold(speaker) in self._callers:
            calls = read_calls(text_place, text, self.leftovers)
            trained = _is_trained(place, fields)
            return [Message("assistant", "", trained, calls, take_reasoning(fields))]
        role = self._roles.get(fold(speaker)) or self._roles.get("*")
        if role is None:
            raise MalformedRecord(
                f"field '{place}.{turn.role_key}' holds the unknown role {brief(speaker)}. "
                f"Say what it means with --role NAME=user (or assistant, system, tool, call)"
            )
        message = Message(role, "")
        if isinstance(fields.get("name"), str):
            message.name = fields.pop("name")
        if role == "assistant":
            return self._answer(message, turn, text)
        if role == "tool" and text is None and "observation" in fields:
            return self._call_and_result(message, place, fields)
        # Only answers are trained, so a weight of 0 here says nothing new.
        for key in [key for key in _WEIGHT_KEYS if fields.get(key) == 0]:
            del fields[key]
        if role == "tool":
            identity = fields.pop("tool_call_id", None)
            message.tool_call_id = None if identity is None else str(identity)
            fill_result(message, text_place, text, self.leftovers)
            return [message]
        if role == "system" and (tools := read_tools(f"{place}.tools", fields.pop("tools", None))):
            self.tools += tools
            if not text:
                return []
        return self._with_content(message, text_place, text)

    def _answer(self, message: Message, turn: Turn, text: Any) -> list[Message]:
        place, fields = turn.place, turn.fields
        key = "tool_calls" if fields.get("tool_calls") else "function_call"
        message.tool_calls = read_calls(f"{place}.{key}", fields.pop(key, None), self.leftovers)
        message.reasoning, message.trained = take_reasoning(fields), _is_trained(place, fields)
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
        return [Message("assistant", "", _is_trained(place, fields), (call,)), result]


def turn_keys(source: Source) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The keys that may hold a turn's role, and those that may hold its text."""
    role, text = source.fields.get("role"), source.fields.get("content")
    return (
        ROLE_KEYS if role is None else (fold(role),),
        TEXT_KEYS if text is None else (fold(text),),
    )


def take_reasoning(fields: dict[str, Any], keys: tuple[str, ...] = _REASONING_KEYS) -> str:
    key = next((key for key in keys if isinstance(fields.get(key), str) and fields[key]), None)
    return str(fields.pop(key)) if key else ""


def _is_trained(place: str, fields: dict[str, Any]) -> bool:
    weights = {key: fields.pop(key) for key in _WEIGHT_KEYS if key in fields}
    for key, weight in weights.items():
        if weight not in (0, 1):
            raise MalformedRecord(
                f"field '{place}.{key}' is {brief(weight)}, but a token is either trained or not. "
                f"Make it 0 or 1, or pass --ignore-field {key}"
            )
    return all(weights.values())


def _joined(answer: Message, call: Message, has_weight: bool) -> bool:
    """A turn of only calls goes on from the answer before it: the model must not stop between."""
    is_only_calls = call.tool_calls and not (call.content.strip() or call.reasoning)
    if not (answer.role == "assistant" and is_only_calls):
        return False
    # As in ms-swift, the weight of the first of several calls holds for all.
    if call.trained != answer.trained and (has_weight or not answer.tool_calls):
        return False
    answer.tool_calls += call.tool_calls
    return True
