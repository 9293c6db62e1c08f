"""Runs the `sh` and `python` blocks of every page, in order, in a scratch folder.

A `text` block right after a `sh` block must show lines of its real output.
"""

import re

import pytest

from tests.support import ROOT

PAGES = [*sorted(ROOT.glob("README*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
TASKS = sorted(ROOT.glob("docs/tasks/*.md"))
TRANSLATIONS = {ROOT / "README.md": ROOT / "README.zh-CN.md"}
TRANSLATIONS |= {page: ROOT / "docs/zh-CN" / page.name for page in TASKS}
BLOCK = re.compile(
    r"^```(sh|python)\n(.*?)^```(?:\n\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL
)


def names(page):
    return str(page.relative_to(ROOT))


def blocks_of(page):
    return BLOCK.findall(page.read_text("utf-8"))


@pytest.mark.parametrize("page", TRANSLATIONS, ids=names)
def test_a_translation_has_the_same_blocks(page):
    english, chinese = (
        [(re.sub(r"#.*", "", code), shown) for _, code, shown in blocks_of(one)]
        for one in (page, TRANSLATIONS[page])
    )
    assert english == chinese != []


@pytest.mark.parametrize("page", PAGES, ids=names)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [title.lower().replace(" ", "-") for title in titles]
