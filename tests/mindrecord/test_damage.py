"""Whatever is wrong with a file, the reader says which file and why."""

import json

import pytest

from converters import convert
from converters.core.errors import MindshardError
from converters.readers import open_shards
from tests.support import SAMPLE


def ours(folder, **settings):
    convert(SAMPLE, output=folder, tokenizer="demo", seq_length=128, shards=2, **settings)
    return folder


def refusal(path):
    with pytest.raises(MindshardError) as caught:
        list(open_shards(path))
    return str(caught.value)


@pytest.mark.parametrize("shards", [[], ["\0"], ["/dev/stdin"]])
def test_a_manifest_whose_shards_are_not_its_files(tmp_path, shards):
    path = ours(tmp_path / "out") / "manifest.json"
    manifest = json.loads(path.read_bytes())
    manifest["splits"]["train"]["shards"] = shards
    path.write_text(json.dumps(manifest))
    assert refusal(path.parent).startswith(f"{path}: is damaged")


@pytest.mark.parametrize("edit", [{"layout": "packed"}, {"columns": {"input_idr": "tokens"}}])
def test_a_manifest_that_promises_other_columns(tmp_path, edit):
    path = ours(tmp_path / "out") / "manifest.json"
    manifest = json.loads(path.read_bytes())
    manifest["conventions"] |= edit
    path.write_text(json.dumps(manifest))
    assert refusal(path.parent).startswith(f"{path}: does not describe the columns")
