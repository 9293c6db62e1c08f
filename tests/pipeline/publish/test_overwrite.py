"""The same output name twice."""

import shutil

import pytest

from converters import convert
from converters.core.errors import MindshardError
from tests.support import SAMPLE, chat, tree, write_jsonl

NAME = "x.mindrecord"
both_kinds = pytest.mark.parametrize("flat", [False, True], ids=["folder", "flat"])


def write(root, flat, source=SAMPLE, **settings):
    """Returns the folder in which the set's files lie."""
    settings = {"tokenizer": "demo", "seq_length": 32} | settings
    convert(source, output=root / NAME, flat=flat, **settings)
    return root if flat else root / NAME


def everything(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


@both_kinds
def test_it_is_refused_before_any_work(tmp_path, flat):
    write(tmp_path, flat, shards=2)
    before = everything(tmp_path)
    with pytest.raises(MindshardError, match="--overwrite"):
        write(tmp_path, flat, tokenizer=str(tmp_path / "never-looked-for.model"))
    assert everything(tmp_path) == before


@both_kinds
@pytest.mark.parametrize(("old", "new"), [(3, 2), (1, 2), (2, 1), (12, 3)])
def test_no_stale_part_remains(tmp_path, flat, old, new):
    write(tmp_path / "twice", flat, shards=old, target="packed")
    write(tmp_path / "twice", flat, shards=new, overwrite=True)
    write(tmp_path / "once", flat, shards=new)
    assert tree(tmp_path / "twice") == tree(tmp_path / "once")
    twice, once = (sorted(p.name for p in (tmp_path / n).rglob("*")) for n in ("twice", "once"))
    assert twice == once


@both_kinds
def test_the_old_set_survives_a_run_that_fails(tmp_path, flat):
    bad = write_jsonl(tmp_path / "bad.jsonl", [chat("a", "b"), {"conversations": 7}])
    write(tmp_path, flat)
    before = everything(tmp_path)
    with pytest.raises(MindshardError, match=r"bad\.jsonl"):
        write(tmp_path, flat, bad, overwrite=True)
    assert everything(tmp_path) == before


@both_kinds
def test_nothing_that_is_not_ours_is_deleted(tmp_path, flat):
    folder = write(tmp_path / "set", flat, shards=3)
    names = ["notes.txt", "test", "train/README", "private/deep/key", "mindformers-mine.yaml"]
    names += [f"{NAME}.bak", f"{NAME}7", f"{NAME}.tokenizer/extra", "tokenizer/extra"]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    (folder / "private").chmod(0o700)
    (folder / "empty").mkdir()
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    (elsewhere / "file").write_text("linked")
    (folder / "link").symlink_to(elsewhere)

    write(tmp_path / "set", flat, shards=2, overwrite=True)
    assert [(folder / name).read_text() for name in names] == names
    assert (folder / "private").stat().st_mode & 0o777 == 0o700 and (folder / "empty").is_dir()
    assert (folder / "link").is_symlink() and (elsewhere / "file").read_text() == "linked"


@pytest.mark.parametrize(
    ("flat", "name"),
    [
        (True, NAME),
        (True, f"{NAME}.db"),
        (True, f"{NAME}.rejects.jsonl"),
        (True, f"{NAME}.train.samples.npy"),
        (False, f"{NAME}/manifest.json"),
        (False, f"{NAME}/rejects.jsonl"),
        (False, f"{NAME}/train/other.mindrecord"),
        (False, NAME),
    ],
)
def test_a_users_file_in_the_way_stops_even_overwrite(tmp_path, flat, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("{}")
    before = everything(tmp_path)
    with pytest.raises(MindshardError, match=name):
        write(tmp_path, flat, overwrite=True)
    assert everything(tmp_path) == before


def test_a_copied_manifest_does_not_give_away_the_set_that_it_lists(tmp_path):
    convert(SAMPLE, output=tmp_path / "first", flat=True, tokenizer="demo", seq_length=32)
    shutil.copy(tmp_path / "first.manifest.json", tmp_path / f"{NAME}.manifest.json")
    before = everything(tmp_path)
    with pytest.raises(MindshardError, match="is not part of an earlier"):
        write(tmp_path, True, overwrite=True)
    assert everything(tmp_path) == before


def test_an_empty_folder_needs_no_overwrite(tmp_path):
    (tmp_path / "set" / NAME).mkdir(parents=True)
    assert tree(write(tmp_path / "set", False)) == tree(write(tmp_path / "once", False))
