"""Sets and recipes as each format version wrote them. They must open for ever: never edit them."""

import json

import pytest

from converters import convert
from converters.readers import open_shards
from converters.readers.pytorch import ShardDataset
from tests.support import DEMO, ROOT, invoke


@pytest.mark.parametrize("folder", sorted(ROOT.glob("tests/stored/v*")), ids=lambda p: p.name)
def test_a_stored_set_opens_whole_and_its_recipes_repeat(folder, tmp_path, monkeypatch):
    assert invoke("verify", folder / "set").exit_code == 0
    labels = [t for row in ShardDataset(folder / "set", view="transformers") for t in row["labels"]]
    trained = DEMO.decode([int(token) for token in labels if token > 2])
    for line in (folder / "chat.jsonl").read_bytes().splitlines():
        assert all(turn["value"] in trained for turn in json.loads(line)["conversations"][1::2])

    def rows(path):
        return [{k: values.tolist() for k, values in row.items()} for row in open_shards(path)]

    monkeypatch.chdir(folder)
    for recipe in ("recipe.yaml", "set/manifest.json"):
        convert(recipe=recipe, output=tmp_path / "again", overwrite=True)
        assert rows(tmp_path / "again") == rows(folder / "set")
