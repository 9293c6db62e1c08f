"""Converts dialogues of awkward texts with each real template, compiled and by Jinja alone.

    python -m tools.sweep.awkward [NAME...] [--rounds N] [--seed N]

Ids, labels, counted omissions and refusals must be equal. The two sides see the records in opposite
orders, so that nothing may depend on what came before.
"""

import argparse
import re
import sys
import tempfile
from collections import Counter
from datetime import date
from pathlib import Path
from random import Random
from typing import Any

from converters.core.errors import MindshardError
from tools.sweep.dialogues import DIALOGUES, Dialogue
from tools.sweep.templates import encoder_of, named_templates, sample_of
from tools.sweep.vocabulary import write_model

_AWKWARD: tuple[str, ...] = (
    *("", " ", "\n", "\n\n", "\t", "\r\n", "\u3000", "\x00", "\u2028"),
    *("e\u0301", "İß", "中文", "😀"),
    *('"', "'", "\\", "<", ">", "&", "{", "}", "{{ x }}", "%s", "{0}", "|", "0", "null", "[]"),
    *("<think>", "</think>", "<think>\n", "\n</think>\n\n", "<tool_response>", "</tool_response>"),
    *("</s>", "<|im_end|>", "|im_end|>", "user", "assistant", "long " * 60),
)
_VALUES: tuple[Any, ...] = (None, True, False, 0, 7, -1.5, "", [], {}, ["a", 1], {"b": {"c": None}})
_QUOTED = re.compile(r"""'([^'\n]{1,30})'|"([^"\n]{1,30})\"""")
_TEXT_KEYS = ("content", "reasoning", "description")
_USUAL_ROUNDS = 3  # after which a shape has its first trace


def awkward_dialogues(source: str, rounds: int, random: Random) -> list[Dialogue]:
    """Few texts of a dialogue change, so that it takes nearly the same way as an earlier one."""
    own = sorted({a or b for a, b in _QUOTED.findall(source)}) or [""]  # what it may look for

    def text(usual: str) -> str:
        first, second = (random.choice(own if random.random() < 0.5 else _AWKWARD) for _ in "12")
        middle = usual[:4] + first + usual[4:]
        return random.choice([first, first + usual, usual + first, middle, first + usual + second])

    def changed(value: Any, key: str = "") -> Any:
        if isinstance(value, list):
            return [changed(member) for member in value]
        if key == "arguments" and random.random() < 0.4:
            return value | {random.choice([*value, "other"]): random.choice([*_VALUES, text("x")])}
        if isinstance(value, dict):
            return {name: changed(member, name) for name, member in value.items()}
        return text(value) if key in _TEXT_KEYS and random.random() < 0.25 else value

    usual = list(DIALOGUES.values())
    awkward = [Dialogue(changed(d.messages), changed(d.tools)) for d in usual * rounds]
    return usual * _USUAL_ROUNDS + awkward


def compare(source: str, rounds: int, seed: int) -> tuple[Counter[str], list[Dialogue]]:
    """How many dialogues there were and how many came from a trace, and those that differ."""
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        write_model(model, source, tells_stops=False)
        try:
            compiled, by_jinja = (encoder_of(model, date.today(), flag) for flag in (True, False))
        except MindshardError:
            return Counter(), []
    dialogues = awkward_dialogues(source, rounds, Random(seed))
    expected = [sample_of(by_jinja, dialogue) for dialogue in reversed(dialogues)][::-1]
    different = [d for d, e in zip(dialogues, expected, strict=True) if sample_of(compiled, d) != e]
    return Counter(dialogues=len(dialogues), compiled=compiled.traces.filled), different


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help="only templates whose name holds one of these")
    parser.add_argument("--rounds", type=int, default=10, help="changed copies of each dialogue")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    total = Counter(different=0)
    sources = {path.read_text("utf-8"): path.stem for path in named_templates(options.names)}
    for number, (source, name) in enumerate(sources.items()):
        counts, different = compare(source, options.rounds, options.seed + number)
        total.update(counts, templates=1, different=len(different))
        if different:
            print(f"different | {name} | {len(different)} | {different[0]}")
        if not counts["compiled"]:
            print(f"never compiled | {name}")
    print(", ".join(f"{count:,} {what}" for what, count in total.items()))
    return int(not total["compiled"] or total["different"] > 0)


if __name__ == "__main__":
    sys.exit(main())
