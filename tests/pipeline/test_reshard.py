import json
import signal

import pytest

from converters import convert
from converters.core.errors import MindshardError
from converters.pipeline.reshard import reshard
from tests.mindrecord.sets import flip
from tests.support import SAMPLE, invoke, tree
from tools.kill_test import run

FIRST = "train/part-00000.mindrecord"


def ours(output, shards, **settings):
    convert(SAMPLE, output=output, tokenizer="demo", seq_length=96, shards=shards, **settings)
    return output


@pytest.mark.parametrize("target", ["aligned", "packed"])
def test_it_gives_the_bytes_of_a_conversion_with_that_shard_count(tmp_path, target):
    reshard(ours(tmp_path / "two", 2, target=target), tmp_path / "new", shards=5)
    assert tree(tmp_path / "new") == tree(ours(tmp_path / "five", 5, target=target))
    assert f'"{tmp_path}/new/train' in (tmp_path / "new/mindformers.yaml").read_text()


def test_from_a_folder_to_a_flat_set_and_back(tmp_path):
    folder, flat = ours(tmp_path / "out", 2), tmp_path / "flat/x.mindrecord"
    assert invoke("reshard", folder, "--output-file", flat, "--shards", 3).exit_code == 0
    assert tree(flat.parent) == tree(ours(tmp_path / "direct/x.mindrecord", 3, flat=True).parent)
    back = invoke("reshard", flat, "--output", tmp_path / "back", "--shards", 2, "--json")
    assert json.loads(back.stdout)["splits"]["train"]["rows"] == 24
    assert tree(tmp_path / "back") == tree(folder)


def test_a_renamed_flat_set_keeps_its_sidecars(tmp_path):
    ours(tmp_path / "old/x.mindrecord", 2, flat=True)
    for path in list((tmp_path / "old").iterdir()):
        path.rename(path.with_name("y" + path.name[1:]))
    reshard(tmp_path / "old/y.mindrecord0", tmp_path / "new")
    assert tree(tmp_path / "new") == tree(ours(tmp_path / "direct", 2))


@pytest.mark.parametrize("name", [FIRST, "train.samples.npy", "manifest.json"])
def test_damage_is_not_given_a_new_manifest(tmp_path, name):
    folder = ours(tmp_path / "out", 2)
    flip(folder / name, -20)
    with pytest.raises(MindshardError, match=f"{name}: is damaged"):
        reshard(folder, tmp_path / "new")
    assert list(tmp_path.iterdir()) == [folder]


def test_a_flat_set_survives_a_kill_while_it_replaces_itself(tmp_path):
    output = ours(tmp_path / "set/x.mindrecord", 2, flat=True)
    command = ["reshard", str(output), f"--output-file={output}", "--shards=3", "--overwrite"]
    assert run(command, "--signal=KILL", r"--after=rename .*/ready/")[0] == -signal.SIGKILL
    assert not list(output.parent.glob("x.mindrecord?"))
    assert run(command)[0] == 0
    assert tree(output.parent) == tree(ours(tmp_path / "direct/x.mindrecord", 3, flat=True).parent)


def test_bad_usage(tmp_path):
    assert invoke("reshard", tmp_path).exit_code == 2
    missing = invoke("reshard", tmp_path / "nothing", "--output", tmp_path / "new")
    assert missing.exit_code == 2 and "no such file" in missing.stderr
    assert list(tmp_path.iterdir()) == []
