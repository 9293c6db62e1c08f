"""Commands with real old releases of libraries, or without an optional one."""

import pyarrow
import pyarrow.parquet
import pytest

from converters.readers import open_shards
from tests.core import test_old_libraries as quick
from tests.support import DEMO, SAMPLE, chat, mindshard, python, write_jsonl

vocabulary, options = quick.vocabulary, quick.options  # fixtures

OLD = ["tokenizers==0.15.0", "sentencepiece==0.2.0", "pyarrow==19.0.0", "fastokens==0.3.0"]


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """Runs `convert` with the old releases of some libraries in front of the installed ones."""
    folder = tmp_path_factory.mktemp("old")
    result = python("-m", "pip", "install", "--no-deps", "--no-compile", "--target", folder, *OLD)
    assert result.returncode == 0, result.stderr

    def run(library, *arguments, cwd):
        for path in folder.glob(f"{library}*"):
            if not (cwd / path.name).exists():
                (cwd / path.name).symlink_to(path)  # `python -m` looks in its folder first
        return mindshard("convert", *arguments, "--output", "out", "--overwrite", cwd=cwd)

    return run


def test_an_old_fastokens_is_never_used(old, options, tmp_path):
    result = old("fastokens", SAMPLE, *options, "--encoder", "fast", cwd=tmp_path)
    assert result.returncode == 2 and "fastokens 0.3.0 is too old" in result.stderr


def test_an_old_tokenizers_is_reported_as_old(old, options, tmp_path):
    result = old("tokenizers", SAMPLE, *options, cwd=tmp_path)
    assert result.returncode == 2 and "tokenizers 0.15.0 is too old" in result.stderr
    assert "pip install 'tokenizers>=0.20'" in result.stderr and "download" not in result.stderr


def test_an_old_sentencepiece_gives_the_same_ids(old, tmp_path):
    pairs = [(f"第{number}问 a", "答  b") for number in range(8)]
    data = write_jsonl(tmp_path / "data.jsonl", [chat(*pair) for pair in pairs])
    assert old("sentencepiece", data, "--tokenizer", "demo", cwd=tmp_path).returncode == 0
    for row, (question, answer) in zip(open_shards(tmp_path / "out"), pairs, strict=True):
        expected = [195, *DEMO.encode(question), 196, *DEMO.encode(answer), 2, 0]
        assert row["input_ids"][: len(expected)].tolist() == expected


def test_pyarrow_19_reads_what_it_can_and_says_that_it_is_old(old, tmp_path):
    def run(columns, **options):
        pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet", **options)
        return old("pyarrow", "a.parquet", "--tokenizer", "demo", cwd=tmp_path)

    # It fails on today's columns of plain values, but not on lists.
    assert run({"id": [1], "conversations": [chat("q", "a")["conversations"]]}).returncode == 0
    result = run({"prompt": ["q"], "completion": ["a"]})
    assert result.returncode == 2 and "pyarrow 19.0.0 is too old" in result.stderr
    result = run({"text": pyarrow.array(['"a"'], pyarrow.json_())}, store_schema=False)
    assert result.returncode == 2 and "the JSON column 'text' needs pyarrow 21" in result.stderr
