"""An address is refused with its remedy, and leaves no folder named `obs:`."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from converters import MindshardError, belle, convert
from converters.cli.main import main
from converters.readers import open_shards
from tests.support import ROOT, SAMPLE

OBS = "obs://bucket/x"
COMMANDS = [
    "convert {data} --tokenizer demo --output {obs}",
    "convert {data} {obs} --tokenizer demo --output new/out",
    "convert {obs} --tokenizer demo --dry-run",
    "convert hub:{obs} --tokenizer demo --output new/out",
    "convert {data} --tokenizer {obs} --output new/out",
    "convert --recipe {obs} --output new/out",
    "belle --input_glob {data} --model_file demo --output_file {obs}",
    "mock --output {obs}",
    "reshard {set} --output {obs}",
    "reshard {set} --output-file {obs}",
    "reshard {obs} --output new/out",
    "export {set} --output {obs}",
    "report {set} --output {obs}",
    "parity {set} --write-digest {obs}",
    "doctor {set} --config {obs}",
    "verify {obs}",
    "inspect {obs}",
]


@pytest.fixture(autouse=True)
def nothing_is_created(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_refuses_an_address(command):
    places = {"data": SAMPLE, "obs": OBS, "set": ROOT / "tests/stored/v1/set"}
    words = [word.format(**places) for word in command.split()]
    result = CliRunner().invoke(*(belle.main, words[1:]) if words[0] == "belle" else (main, words))
    assert result.exit_code == 2
    assert f"{OBS}: is an address" in result.stderr and "obsutil cp" in result.stderr


def test_so_does_python():
    with pytest.raises(MindshardError, match=r"s3://bucket/x: is an address.*aws s3 sync"):
        convert(SAMPLE, tokenizer="demo", output=Path("s3://bucket/x"))
    recipe = {"sources": [{"path": "https://data.invalid/a.jsonl"}], "tokenizer": "demo"}
    with pytest.raises(MindshardError, match="Download the file first"):
        convert(recipe=recipe, output="new/out")
    with pytest.raises(MindshardError, match="is an address"):
        open_shards(OBS)
