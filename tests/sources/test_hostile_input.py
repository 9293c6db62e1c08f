"""Damaged input ends in rows or in a message, and input past a limit in a quick refusal."""

import gzip
import os
import random
from contextlib import suppress

import pytest

from converters import MindshardError, convert
from tests.sources.containers.test_containers import SAME
from tests.support import ROOT, SAMPLE, chat, mindshard, write_jsonl
from tools.kill_test import run

pytestmark = pytest.mark.long


@pytest.mark.parametrize(
    "name", ["array.jsonl", "crlf.jsonl", "excel.csv", "a.parquet", "a.jsonl.gz", "squad"]
)
def test_damaged_bytes_never_crash(tmp_path, name):
    content = SAME.get(name) or (ROOT / "examples/data/squad.json").read_bytes()
    rng, outcomes = random.Random(name), set()
    for _ in range(60):
        data = bytearray(content if isinstance(content, bytes) else content.encode())
        for _ in range(rng.randint(1, 3)):
            place = rng.randrange(len(data))
            data[place : place + rng.choice([0, 1, 9])] = rng.choice(
                [b"", b'"', b"]", b"{", b"\\", b"\n", b"\0", rng.randbytes(1)]
            )
        (tmp_path / name).write_bytes(data)
        outcome = "refused"
        with suppress(MindshardError):
            convert(
                tmp_path / name,
                tokenizer="demo",
                seq_length=64,
                output=tmp_path / "o",
                overwrite=True,
                skip_bad=True,
            )
            outcome = "converted"
        outcomes.add(outcome)
    assert "refused" in outcomes or name == "crlf.jsonl"


def under_a_memory_cap(*arguments):
    status, printed = run(list(map(str, arguments)), "--cap", "AS", str(1 << 30))
    assert "Traceback" not in printed, printed
    return status, printed


@pytest.mark.parametrize("start", ['{"text": "', '[{"text": "', "[", 'text\n"'])
def test_an_endless_record_is_refused_under_a_memory_cap(tmp_path, start):
    megabyte = gzip.compress((b"[" if start == "[" else b"a") * (1 << 20))
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(start.encode()) + megabyte * 2048)
    arguments = "convert", tmp_path / "bomb.gz", "--tokenizer", "demo", "--output", tmp_path / "out"
    status, printed = under_a_memory_cap(*arguments)
    assert status == 2 and "passes the limit of" in printed


def test_the_longest_row_fits_under_a_memory_cap_and_a_longer_is_refused(tmp_path):
    arguments = "convert", SAMPLE, "--tokenizer=demo", "--target=packed", "--output", tmp_path / "o"
    assert under_a_memory_cap(*arguments, "--seq-length", 2**20 + 1)[0] == 2
    assert under_a_memory_cap(*arguments, "--seq-length", 2**20)[0] == 0


def test_a_record_cannot_drive_the_terminal(tmp_path):
    data = write_jsonl(tmp_path / "\x1b[2J.jsonl", [{"\x1b]0;x\x07": 1}])
    result = mindshard("convert", data, "--tokenizer", "demo", "--output", tmp_path / "out")
    assert result.returncode == 2 and "\x1b" not in result.stderr and "\\x1b[2J" in result.stderr


def test_a_file_name_that_is_not_utf8(converted, tmp_path):
    (tmp_path / "data").mkdir()
    name = os.fsdecode("数据.jsonl".encode("gb18030"))
    data = write_jsonl(tmp_path / "data" / name, [chat("q", "a"), chat("q")])
    with pytest.raises(MindshardError, match="is not UTF-8"):
        converted(data)
    assert converted(data.parent).manifest.counts.kept == 1
