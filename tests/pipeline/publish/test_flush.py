"""No file of an old set goes before the disk has the new one. The calls are the real ones."""

import os
from pathlib import Path

import pytest

from converters import convert
from converters.pipeline.publish import folder
from converters.pipeline.reshard import reshard
from tests.support import SAMPLE

SETTINGS = {"tokenizer": "demo", "seq_length": 32, "shards": 2}


@pytest.fixture
def calls(monkeypatch):
    """Each call's name and inode, which a file keeps when it is moved."""
    seen = []

    def watch(module, name, step, status):
        real = getattr(module, name)

        def watched(*arguments, **options):
            try:
                inode = status(*arguments, **options).st_ino
            except FileNotFoundError:
                inode = None
            seen.append((step, inode))
            return real(*arguments, **options)

        monkeypatch.setattr(module, name, watched)

    watch(os, "fsync", "flush", os.fstat)
    watch(os, "unlink", "remove", os.lstat)
    watch(os, "rename", "move", lambda source, _: os.lstat(source))
    watch(folder, "exchange", "move", lambda source, _: os.lstat(source))
    return seen


def inodes(paths):
    return {path.stat().st_ino for path in paths}


@pytest.mark.parametrize("command", ["convert", "reshard"])
@pytest.mark.parametrize("kind", ["folder", "no exchange", "flat"])
def test_the_new_set_is_on_disk_before_the_old_one_goes(
    tmp_path, calls, monkeypatch, kind, command
):
    flat, output = kind == "flat", tmp_path / "x.mindrecord"
    if kind == "no exchange":
        monkeypatch.setattr(folder, "exchange", lambda first, second: False)
    convert(SAMPLE, output=output, flat=flat, **SETTINGS)
    assert "flush" not in dict(calls), "a first write need not wait"
    old = inodes(filter(Path.is_file, tmp_path.rglob("*")))
    calls.clear()
    if command == "convert":
        convert(SAMPLE, output=output, flat=flat, overwrite=True, **SETTINGS)
    else:
        reshard(tmp_path if flat else output, output, flat=flat, shards=3, overwrite=True)

    def flushed(start, end):
        return {inode for step, inode in calls[start:end] if step == "flush"}

    new = inodes(path for path in tmp_path.rglob("*") if path.is_file() or not flat)
    shard = next(tmp_path.rglob("x.mindrecord0" if flat else "part-00000.mindrecord"))
    # The move that hands the staged set over is the first after its shard was flushed.
    steps = list(enumerate(calls))[calls.index(("flush", shard.stat().st_ino)) :]
    moves = [n for n, (step, _) in steps if step == "move"]
    removal = next(n for n, (step, inode) in enumerate(calls) if step == "remove" and inode in old)
    assert new <= flushed(0, moves[0]) and moves[0] < removal
    assert tmp_path.stat().st_ino in flushed(moves[0], removal)
    assert tmp_path.stat().st_ino in flushed(moves[-1], None if flat else removal)
