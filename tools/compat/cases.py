"""The conversions of `make compat`, and the rows that each must give. Python 3.9 runs this too."""

import json
import sys
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

INPUTS = Path("inputs")
OUTPUTS = Path("outputs")
_LIST = INPUTS / "cases.json"


@dataclass
class Case:
    name: str
    title: str
    arguments: list[str]  # of `mindshard convert`
    expected: str  # a file in INPUTS, with a matrix for each column

    def require(self, rows: Iterable[Mapping[str, Any]], reader: str) -> None:
        """Exits unless these are all the expected rows, in order."""
        expected = dict(np.load(INPUTS / self.expected))
        count, wanted = 0, len(expected["input_ids"])
        for count, row in enumerate(rows, 1):
            for column, matrix in expected.items():
                if count > wanted or not np.array_equal(row[column], matrix[count - 1]):
                    sys.exit(f"{self.title}: {reader} gives other {column} in row {count - 1}.")
        if count != wanted:
            sys.exit(f"{self.title}: {reader} gives {count:,} rows, and not {wanted:,}.")


def save_cases(cases: list[Case]) -> None:
    _LIST.write_text(json.dumps([asdict(case) for case in cases]))


def load_cases() -> dict[str, Case]:
    return {entry["name"]: Case(**entry) for entry in json.loads(_LIST.read_text())}
