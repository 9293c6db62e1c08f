"""All that a template did with the texts of one dialogue, ready to be done with other texts.

For Qwen3's template and the shape (user, assistant), with the slots Q and A, it is in short:

    Q.startswith("<tool_response>")     must be False
    "</think>" in A                     must be False
    B = A.lstrip("\\n")
    "<|im_start|>user\\n", Q, "<|im_end|>\\n<|im_start|>assistant\\n<think>...", B, "<|im_end|>\\n"

A template can learn about a text only through such steps. So where each step has the outcome that
it had in the trace, the template would take the same branches and write the same literals.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple


class TraceStep(NamedTuple):
    """Its operands and its result are places in a list of values."""

    function: Callable[..., Any]
    operands: tuple[int, ...]
    result: int
    kind: type  # that the result must have
    truth: bool | None  # that it must have, if it is a bool


@dataclass(frozen=True)
class Trace:
    slot_kinds: list[type]
    constants: list[Any]  # the values after the slots, with None where a result will go
    steps: list[TraceStep]
    output: tuple[int, ...]

    def fill(self, slots: list[Any]) -> str | None:
        """None if the template would treat these in another way, or fail."""
        if list(map(type, slots)) != self.slot_kinds:
            return None
        values = slots + self.constants
        value_at = values.__getitem__
        try:
            for function, operands, place, kind, truth in self.steps:
                values[place] = result = function(*map(value_at, operands))
                if type(result) is not kind or (kind is bool and result is not truth):
                    return None
        except Exception:  # Jinja will say what is wrong
            return None
        return "".join(map(value_at, self.output))
