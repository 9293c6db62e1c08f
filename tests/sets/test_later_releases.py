"""A set from a later release, on a host that is not upgraded yet."""

import hashlib
import json

import pytest

from converters import MindshardError, convert
from converters.readers import open_shards
from tests.support import SAMPLE, invoke


def edit(folder, change):
    """Sealed as docs/integrity.md describes it."""
    path = folder / "manifest.json"
    manifest = json.loads(path.read_bytes())
    del manifest["checksum"]
    change(manifest)
    text = json.dumps(manifest, indent=2).removesuffix("\n}")
    path.write_text(f'{text},\n  "checksum": "{hashlib.sha256(text.encode()).hexdigest()}"\n}}\n')


def add_unknowns(manifest):
    manifest["recipe"] |= {"novelty": 1, "train": "backwards", "template": {"novel": True}}
    manifest["recipe"]["sources"][0] |= {"colour": "red", "fields": {"novel": "x"}}
    manifest["counts"] |= {"novel": 3, "dropped": {"novel": 0}, "notes": {"novel": 2}}
    manifest["conventions"]["columns"]["position_ids"] = "novel"
    manifest["signature"] = "abc"


@pytest.fixture
def result(converted):
    return converted(SAMPLE, target="shifted")


def test_writing_a_manifest_again_keeps_what_is_unknown(result, tmp_path):
    edit(result.folder, add_unknowns)
    invoke("reshard", result.folder, "--output", tmp_path / "new", "--shards", 2)
    old, new = (
        json.loads((folder / "manifest.json").read_bytes())
        for folder in (result.folder, tmp_path / "new")
    )
    assert new["recipe"] == old["recipe"] | {"shards": 2}
    assert (new["signature"], new["counts"]) == ("abc", old["counts"])
    assert invoke("verify", tmp_path / "new").exit_code == 0


def test_an_unknown_recipe_is_not_repeated_in_part(result, tmp_path):
    edit(result.folder, add_unknowns)
    with pytest.raises(MindshardError, match=r"colour.*novelty.*Upgrade mindshard to repeat it"):
        convert(recipe=result.folder / "manifest.json", output=tmp_path / "again")


def test_an_unknown_target_of_a_known_layout_opens_but_gets_no_new_yaml(result, tmp_path):
    edit(result.folder, lambda manifest: manifest["recipe"].update(target="novel"))
    assert len(open_shards(result.folder)) == 24
    refused = invoke("reshard", result.folder, "--output", tmp_path / "new")
    assert refused.exit_code == 2 and "Upgrade mindshard" in refused.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest["conventions"].update(layout="woven"), "layout 'woven'"),
        (lambda manifest: manifest.update(format_version=2, splits=7), "format version 2"),
    ],
)
def test_an_unknown_layout_or_version_asks_for_an_upgrade(result, change, message):
    edit(result.folder, change)
    with pytest.raises(MindshardError, match=f"{message}.*Upgrade mindshard") as error:
        open_shards(result.folder)
    assert "damaged" not in str(error.value)


def test_a_recipe_that_a_user_wrote_stays_strict(tmp_path):
    (tmp_path / "r.yaml").write_text(f"sources: [{{path: {SAMPLE}}}]\ntokenizer: demo\nnovel: 1")
    with pytest.raises(MindshardError, match="unknown field `novel`"):
        convert(recipe=tmp_path / "r.yaml", output=tmp_path / "out")
