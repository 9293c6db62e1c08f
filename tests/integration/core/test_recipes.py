"""The example recipes, and the predecessors' golden outputs."""

import json

import jsonschema
import pytest
import yaml

from converters import convert
from converters.checks.parity.compare import check_parity
from tests.core.test_recipes import RECIPES
from tests.support import ROOT, tree


def schema(name):
    return json.loads((ROOT / f"schemas/{name}.schema.json").read_text())


@pytest.mark.parametrize("path", sorted(RECIPES.glob("*.yaml")), ids=lambda path: path.stem)
def test_example_recipes_pass_parity_and_repeat(path, tmp_path, monkeypatch):
    jsonschema.validate(yaml.safe_load(path.read_text()), schema("recipe"))
    manifest = convert(recipe=path, output=tmp_path / "first")
    jsonschema.validate(json.loads(manifest.to_bytes()), schema("manifest"))
    for split in manifest.splits:
        assert check_parity(tmp_path / "first", split).difference is None
    monkeypatch.chdir(RECIPES)
    convert(recipe=tmp_path / "first/manifest.json", output=tmp_path / "again")
    assert tree(tmp_path / "again") == tree(tmp_path / "first")
