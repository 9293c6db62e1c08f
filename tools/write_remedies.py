"""Writes the tables of warnings in docs/remedies.md from their declarations.

Each table follows a comment that names packages, such as `<!-- warnings: sources cleaning -->`.
A warning goes under the longest name that its module starts with. A test fails while they differ.
"""

import importlib
import pkgutil
import re
from collections import defaultdict
from pathlib import Path

import converters
from converters.core.notices import DECLARED, Declaration

PAGE = Path(__file__).resolve().parent.parent / "docs/remedies.md"
_TABLE = re.compile(r"(<!-- (?:warnings: (.*)|drop reasons) -->\n)(?:\n|\|.*\n)*")
_DECLARES = re.compile(r"\s(warning|remark|drop_reason)\(")
_GAP = re.compile(r"\{\{|\}\}|\{s\}|\{.*?\}")
_FILLED = {"{{": "{", "}}": "}", "{s}": "s"}


def declarations() -> list[Declaration]:
    """Those of warnings. Only modules that declare any are imported: others need frameworks."""
    for module in pkgutil.walk_packages(converters.__path__, "converters."):
        path = PAGE.parent.parent / f"{module.name.replace('.', '/')}.py"
        if path.is_file() and _DECLARES.search(path.read_text("utf-8")):
            importlib.import_module(module.name)
    warnings = [entry for entry in DECLARED.values() if entry.notice.severity == "warning"]
    return sorted(warnings, key=lambda entry: (entry.module, entry.notice.code))


def _plain(text: str) -> str:
    """As Markdown, with `...` in each gap."""
    text = _GAP.sub(lambda gap: _FILLED.get(gap[0], "..."), text)
    return re.sub(r"[|<*]", r"\\\g<0>", re.sub(r"\.{4,}", "...", text))


def _remedy(entry: Declaration) -> str:
    remedy = _plain(entry.notice.remedy).removeprefix("...").strip()
    return f"{remedy[:1].upper()}{remedy[1:]} {entry.manual}".strip()


def page() -> str:
    text, entries = PAGE.read_text("utf-8"), declarations()
    packages = [name for table in _TABLE.finditer(text) for name in (table[2] or "").split()]
    rows = defaultdict[str, list[str]](list)
    for entry in entries:
        notice, module = entry.notice, entry.module.removeprefix("converters.")
        if entry.drops_records:
            rows[""].append(f"| `{notice.code}` | {_plain(notice.text)} | {_remedy(entry)} |")
            continue
        home = max(filter(module.startswith, packages), key=len, default=None)
        if home is None:
            raise SystemExit(f"{PAGE.name} has no table for the warnings of {module}. Add one.")
        rows[home].append(f"| {_plain(notice.text)} | {_remedy(entry)} |")

    def table(found: re.Match[str]) -> str:
        names = ["Warning", "What to do"] if found[2] else ["Reason", "Meaning", "What to do"]
        own = [row for name in (found[2] or "").split(" ") for row in rows[name]]
        lines = [f"| {' | '.join(names)} |", "|---" * len(names) + "|", *own]
        return "\n".join([found[1], *lines, "", ""])

    return _TABLE.sub(table, text)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
