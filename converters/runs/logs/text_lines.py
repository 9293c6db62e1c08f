"""The lines that MindFormers and Megatron print. Their keys and order differ by release.

    { Epoch:[  1/  2], step:[    2/ 6500], loss: 11.905, lr: 2.56e-08, global_norm: [45.702465]
    { step:[    1/   10], loss:  11.813965, lr: 1.000000e-05, grad_norm:  13.831877 }
    iteration 3/ 100 | learning rate: 1.0E-05 | lm loss: 1.2E+01 | grad norm: 4.210 |

A number counts only with the mark that ends it, so one that is cut short is never read.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from converters.runs.logs.log import ABSENT, GRAPH, MEGATRON, PYNATIVE, Floats, Writer, is_given

# Only in lower case: PyNative prints "NaN" for a norm that it does not have.
_NUMBER = r"[-+]?(?:\d+\.?\d*(?:[eE][-+]?\d+)?|nan|inf|NAN|INF)"
_COUNT = r" *(\d{1,9}) */ *(\d{1,9}) *"


def _pattern(start: str, separator: str, keys: Sequence[str], value: str, other: str) -> str:
    """One group for each key, wherever in the line it stands."""
    return f"{start}(?:{separator}(?:{'|'.join(f'{key}:{value}' for key in keys)}|{other}))*"


def _mindformers(start: str, norm: str, after_norm: str, flag: str) -> re.Pattern[bytes]:
    value = rf" *\[? *({_NUMBER})(?:/{_NUMBER})?(?: *\]|(?=, | \}}))"
    opening = r"(?:\[ *(?=[^]\n]*\]))?"
    of_norm = rf"{norm}: *{opening}({_NUMBER})(?: *\]|(?=, |{after_norm}))"
    other = rf"{of_norm}|({flag})?[^,\n{{]*"
    return re.compile(_pattern(start, ", ", ("loss", "lm_loss", "lr"), value, other).encode())


_GRAPH = _mindformers(
    # TrainingStateMonitor's lines go on with a space here.
    rf"Epoch: ?\[{_COUNT}\], step: ?\[{_COUNT}\](?! )",
    "global_norm",
    r" *[\n}]",
    r"overflow cond: \[? ?True",
)
_PYNATIVE = _mindformers(rf"\{{ step:\[{_COUNT}\]", "grad_norm", r" \}", "loss: N/A")
_MEGATRON = re.compile(
    _pattern(
        rf"iteration {_COUNT}(?=\|)",
        r"\| *",
        (
            "(?:lm )?loss",
            "grad norm",
            "learning rate",
            "number of skipped iterations",
            "number of nan iterations",
        ),
        rf" *({_NUMBER}) +(?=\|)",
        r"(?:[^|\ni]+|i(?!teration +\d+/))*",  # not into a line that follows a cut
    ).encode()
)


def read_text(block: bytes) -> Iterator[tuple[Writer, Floats]]:
    """Each writer's lines, as rows of `COLUMNS`."""
    if b"Epoch:" in block and (found := _GRAPH.findall(block)):
        epoch, _, step, per_epoch, *figures, overflow = zip(*found, strict=True)
        steps = (_numbers(epoch) - 1) * _numbers(per_epoch) + _numbers(step)
        loss, lm_loss, lr, norm = map(_numbers, figures)
        yield GRAPH, np.column_stack([steps, loss, lm_loss, norm, lr, [*map(bool, overflow)]])
    if b"{ step:[" in block and (found := _PYNATIVE.findall(block)):
        *figures, other_stage = zip(*found, strict=True)
        steps, _, loss, lm_loss, lr, norm = map(_numbers, figures)
        rows = np.column_stack([steps, loss, lm_loss, norm, lr, np.zeros(len(steps))])
        yield PYNATIVE, rows[[not flag for flag in other_stage]]
    if b"iteration " in block and (found := _MEGATRON.findall(block)):
        steps, _, loss, norm, lr, skipped, nans = map(_numbers, zip(*found, strict=True))
        # Megatron leaves out a loss that is NaN, and that of steps that were all skipped.
        loss[(nans > 0) | (~is_given(loss) & (skipped == 0))] = np.nan
        no_lm_loss = np.full(len(steps), ABSENT)
        yield MEGATRON, np.column_stack([steps, loss, no_lm_loss, norm, lr, skipped > 0])


def _numbers(texts: Sequence[bytes]) -> Floats:
    if not any(texts):
        return np.full(len(texts), ABSENT)
    numbers = np.array([float(text) if text else ABSENT for text in texts])
    numbers[[n for n in np.flatnonzero(np.isinf(numbers)).tolist() if texts[n]]] = np.nan
    return numbers
