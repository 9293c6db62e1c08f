"""The dialogues of the template sweep, as OpenAI messages. No text occurs twice in one."""

from dataclasses import dataclass
from typing import Any

Turn = dict[str, Any]


@dataclass(frozen=True)
class Dialogue:
    messages: list[Turn]
    tools: list[dict[str, Any]] | None = None


def _said(role: str, content: str, **more: Any) -> Turn:
    return {"role": role, "content": content, **more}


def _tool(name: str, description: str, **parameters: dict[str, str]) -> dict[str, Any]:
    schema = {"type": "object", "properties": parameters, "required": list(parameters)[:1]}
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


def _call(number: int | None, name: str, **arguments: Any) -> dict[str, Any]:
    call = {"type": "function", "function": {"name": name, "arguments": arguments}}
    return {"id": f"abcdefgh{number}"} | call if number else call


def _calling(*calls: dict[str, Any], content: str = "", **more: Any) -> Turn:
    return _said("assistant", content, tool_calls=list(calls), **more)


def _result(call: dict[str, Any], content: str) -> Turn:
    if "id" not in call:
        return _said("tool", content)
    return _said("tool", content, tool_call_id=call["id"], name=call["function"]["name"])


_TOOLS = [
    _tool(
        "tide_table",
        "Gives high and low water",
        harbour={"type": "string", "description": "Where the ship lies"},
        hours_ahead={"type": "integer", "description": "How far to look"},
    ),
    _tool("wind_speed", "Measures gusts", coast={"type": "string", "description": "Which shore"}),
]
_SYSTEM = _said("system", "Speak like a sailor.")
_Q1, _A1 = _said("user", "When can we sail?"), _said("assistant", "At dawn, 船长.")
_Q2, _A2 = _said("user", "And come back?"), _said("assistant", "Before dusk.")
_Q3, _A3 = _said("user", "Who steers?"), _said("assistant", "Mei does.")
_R1, _R2 = {"reasoning": "Ebb comes early."}, {"reasoning": "Flood comes late."}
_TIDE = _call(1, "tide_table", harbour="Qingdao 青岛", hours_ahead=4817)
_WIND = _call(2, "wind_speed", coast="Bohai")
_BARE_TIDE = _call(None, "tide_table", harbour="Dalian")
_BARE_WIND = _call(None, "wind_speed", coast="Yantai")
_BARE_LATER = _call(None, "tide_table", harbour="Xiamen")
_LOW, _CALM = _result(_TIDE, "Ebbing until noon"), _result(_WIND, "Three knots")

DIALOGUES = {
    "one turn": Dialogue([_Q1, _A1]),
    "three turns": Dialogue([_Q1, _A1, _Q2, _A2, _Q3, _A3]),
    "spaces": Dialogue([_said("user", " Ready?\n"), _said("assistant", "\n Aye. \n"), _Q2, _A2]),
    "two answers": Dialogue([_Q1, _A1, _A2]),
    "system": Dialogue([_SYSTEM, _Q1, _A1, _Q2, _A2]),
    "later system": Dialogue([_SYSTEM, _Q1, _A1, _said("system", "Now be terse."), _Q2, _A2]),
    "unused tools": Dialogue([_SYSTEM, _Q1, _A1], _TOOLS),
    "call": Dialogue([_Q1, _calling(_TIDE), _LOW, _A1, _Q2, _A2], _TOOLS),
    "final call": Dialogue([_Q1, _calling(_TIDE)], _TOOLS),
    "text and call": Dialogue([_Q1, _calling(_TIDE, content="Let me look."), _LOW, _A1], _TOOLS),
    "two rounds": Dialogue([_Q1, _calling(_TIDE), _LOW, _calling(_WIND), _CALM, _A1], _TOOLS),
    "parallel calls": Dialogue([_Q1, _calling(_TIDE, _WIND), _LOW, _CALM, _A1], _TOOLS),
    "calls without ids": Dialogue(
        [
            *(_Q1, _calling(_BARE_TIDE, _BARE_WIND)),
            *(_result(_BARE_TIDE, "Ebbing until noon"), _result(_BARE_WIND, "Three knots")),
            *(_calling(_BARE_LATER), _result(_BARE_LATER, "Slack water"), _A1),
        ],
        _TOOLS,
    ),
    "reasoning": Dialogue([_Q1, _A1 | _R1]),
    "reasoning twice": Dialogue([_Q1, _A1 | _R1, _Q2, _A2 | _R2]),
    "reasoning and call": Dialogue([_Q1, _calling(_TIDE, **_R1), _LOW, _A1 | _R2], _TOOLS),
    "inline reasoning": Dialogue(
        [
            *(_Q1, _said("assistant", "<think>\nEbb comes early.\n</think>\n\nAt dawn.")),
            *(_Q2, _said("assistant", "<think>\nFlood comes late.\n</think>\n\nBefore dusk.")),
        ]
    ),
}
