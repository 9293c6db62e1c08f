import random
import shutil
from pathlib import Path

import pytest

from converters import convert
from converters.checks.verify import verify
from tests.mindrecord.sets import cut, flip
from tests.support import SAMPLE, python, tree

SETTINGS = {"tokenizer": "demo", "seq_length": 32, "shards": 2}
SHARD = "train/part-00001.mindrecord"


@pytest.fixture
def folder(tmp_path):
    convert(SAMPLE, output=tmp_path / "out", **SETTINGS)
    return tmp_path / "out"


@pytest.fixture
def flat(tmp_path):
    convert(SAMPLE, output=tmp_path / "flat/x.mindrecord", flat=True, **SETTINGS)
    return tmp_path / "flat"


def blamed(path, **options):
    return [Path(fault.file) for fault in verify(path, **options).faults]


def test_a_whole_set_passes_under_each_of_its_names(folder, flat):
    paths = [folder, folder / "train", folder / SHARD, folder / "manifest.json"]
    for path in [*paths, flat, flat / "x.mindrecord", flat / "x.mindrecord1"]:
        result = verify(path)
        assert (result.faults, result.shards, result.rows) == ([], 2, 24)
        assert (result.hashed_files, result.unhashed_shards) == (8, 0)


@pytest.mark.parametrize("kind", ["folder", "flat"])
def test_any_flipped_bit_cut_or_loss_names_its_file(kind, request):
    root, rng = request.getfixturevalue(kind), random.Random(0)
    files = tree(root)
    assert len(files) == 9
    for name, content in files.items():
        path, size = root / name, len(content)
        damages = [lambda p: p.unlink(), lambda p: p.write_bytes(p.read_bytes() + b"\n")]
        if content:
            places = [0, size - 1, *rng.sample(range(size), 4)]
            damages += [lambda p, at=at: flip(p, at, rng.randrange(8)) for at in places]
            damages += [lambda p, at=at: cut(p, at) for at in places[:3]]
        for damage in damages:
            damage(path)
            assert blamed(root) == [path]
            path.write_bytes(content)


def test_the_manifest_is_guarded_from_its_first_byte_to_its_last(folder):
    path = folder / "manifest.json"
    content = path.read_bytes()
    for position in [*range(70), *range(70, len(content), 41), *range(-90, 0, 3)]:
        flip(path, position, position % 8)
        assert blamed(folder) == [path]
        path.write_bytes(content)


@pytest.mark.parametrize("name", ["train/part-00002.mindrecord", "test/a", "tokenizer/b", "c.txt"])
def test_a_stray_file_in_a_folder(folder, name):
    (folder / name).parent.mkdir(exist_ok=True)
    shutil.copy(folder / SHARD, folder / name)
    assert blamed(folder) == [folder / name]


def test_beside_a_flat_set_only_its_own_kind_of_name_is_stray(flat):
    (flat / "x.mindrecord.notes").write_text("mine")
    convert(SAMPLE, output=flat / "x.mindrecord7", flat=True, tokenizer="demo", seq_length=32)
    assert (blamed(flat), verify(flat).rows) == ([], 48)
    shutil.copy(flat / "x.mindrecord1", flat / "x.mindrecord2")
    assert blamed(flat / "x.mindrecord0") == [flat / "x.mindrecord2"]


def test_the_yaml_may_be_edited_and_the_folder_moved(folder):
    (folder / "mindformers.yaml").write_text("seed: 3\n")
    assert blamed(folder.rename(folder.with_name("moved"))) == []


def test_our_rebuilt_index_has_its_old_bytes(folder):
    before = tree(folder)
    (folder / f"{SHARD}.db").unlink()
    flip(folder / "train/part-00000.mindrecord.db", 5000)  # unused space
    assert len(verify(folder, rebuild_index=True).rebuilt) == 2
    assert tree(folder) == before


def test_rebuilding_never_blesses_a_damaged_data_file(folder):
    flip(folder / SHARD, (1 << 14) + 30)
    (folder / f"{SHARD}.db").unlink()
    before = tree(folder)
    assert blamed(folder, rebuild_index=True) == [folder / SHARD]
    assert tree(folder) == before


def test_it_needs_neither_framework(folder):
    script = (
        "import sys; sys.modules.update(mindspore=None, torch=None)\n"
        "from converters.cli.main import main; main()"
    )
    result = python("-c", script, "verify", folder)
    assert result.returncode == 0 and "No fault in 24 rows" in result.stderr
