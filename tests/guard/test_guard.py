"""The guard, in a run of pytest on a small tree of its own."""

import re
import shutil

from tests.guard.plugin import GUARD
from tests.guard.sitecustomize import REFUSALS
from tests.support import python

WAYS = """
import contextlib, importlib.util, subprocess, sys, pytest

@pytest.fixture
def framework():
    import mindspore.dataset

def test_in_a_fixture(framework): ...

def test_caught():
    with contextlib.suppress(Exception):
        importlib.import_module("transformers")

def test_in_a_process_whose_failure_is_ignored():
    subprocess.run([sys.executable, "-m", "build", "--version"], capture_output=True)

def test_only_looked_for():
    assert importlib.util.find_spec("trl").origin.endswith("__init__.py")
"""
FILES = {
    "readers/test_ways.py": WAYS,
    "test_on_top.py": "import torch",
    "integration/test_allowed.py": "def test_allowed(): import venv",
}


def test_a_misplaced_test_is_told_where_it_belongs(tmp_path, monkeypatch):
    monkeypatch.delenv(REFUSALS)
    tests = tmp_path / "tests"
    shutil.copytree(GUARD, tests / "guard", ignore=shutil.ignore_patterns("test_*"))
    for name, code in (FILES | {"__init__.py": ""}).items():
        (tests / name).parent.mkdir(exist_ok=True)
        (tests / name).write_text(code)
    flags = "-p", "tests.guard.plugin", "--continue-on-collection-errors", "-rN"
    printed = python("-m", "pytest", *flags, cwd=tmp_path).stdout
    assert "2 failed, 2 passed, 2 errors" in printed
    assert dict(re.findall(r"This test starts (\w+), so it belongs in (\S+)\.", printed)) == {
        "torch": "tests/integration/test_on_top.py",
        "mindspore": "tests/integration/readers/test_ways.py",
        "transformers": "tests/integration/readers/test_ways.py",
        "build": "tests/integration/readers/test_ways.py",
    }


def test_the_shared_fixtures_start_no_framework():
    """They are loaded before any test is watched, and would hide a framework from the guard."""
    assert python("-c", "import tests.conftest").returncode == 0
