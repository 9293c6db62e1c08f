"""What a newcomer meets first: the help, progress, and the hint after a misplaced key."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import sys
import termios

import pytest
from click.testing import CliRunner

from converters import MindshardError, belle, convert
from converters.cli.convert import command
from converters.pipeline import progress
from tests.support import ROOT, SAMPLE, chat


@pytest.mark.parametrize("shown", [command, belle.main])
def test_every_option_is_in_one_section(shown):
    text = CliRunner().invoke(shown, ["--help"]).output
    listed = re.findall(
        r"^  (?:-h, )?(--[\w-]+)", text.partition("Everyday options:")[2], re.MULTILINE
    )
    flags = [option.opts[0] for option in shown.params if option.opts[0].startswith("--")]
    assert sorted(listed) == sorted([*flags, "--help"])
    assert text.index("For example:") < text.index("Everyday options:") < text.index("Cleaning:")


def test_a_log_gets_plain_lines_and_no_bar(tmp_path, monkeypatch):
    arguments = [str(SAMPLE), "--tokenizer", "demo", "--overwrite", "--output", str(tmp_path / "o")]
    assert CliRunner().invoke(command, arguments).stderr.startswith("Records: ")
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    log = CliRunner().invoke(command, arguments).stderr
    assert log.startswith("Encoding: 100%\n") and "\r" not in log


def test_a_terminal_gets_a_bar(tmp_path):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    arguments = ["convert", SAMPLE, "--tokenizer", "demo", "--output", tmp_path / "o"]
    subprocess.run(
        [sys.executable, "-m", "converters", *arguments], cwd=ROOT, stderr=theirs, check=True
    )
    assert b"Encoding: 100%|" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(
    ("recipe", "hint"),
    [
        ({"default_system": "s"}, "That key belongs under `template`. Did you mean `system`?"),
        ({"sources": [{"default_system": "s"}]}, "under `template`. Did you mean `system`?"),
        ({"sources": [{"seq_length": 5}]}, "That key belongs at the top."),
        ({"filters": []}, "That key belongs under `sources`."),
        ({"sytem": "s"}, "`. Did you mean `system`?"),
        ({"truncate": "lef"}, "Did you mean `left`?"),
        ({"sources": [{"fields": {"answr": "a"}}]}, "Did you mean `answer`?"),
    ],
)
def test_a_hint_names_what_is_right_in_that_place(converted, recipe, hint):
    with pytest.raises(MindshardError, match=re.escape(hint)):
        converted([chat("q", "a")], recipe=recipe, seq_length=None)


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["--cutoff_len", "512"], "Here, --cutoff-len is --seq-length."),
        (["--config", "finetune.yaml"], "Pass finetune.yaml as --train-config"),
        (["--template", "qwen3"], "Leave out --template to use the model's own."),
        (["--seq-length", "24"], "does not teach the model to stop. --dry-run compares"),
        (["--seq-length", "24", "--truncate", "left"], "may lose its whole prompt."),
    ],
)
def test_a_common_mistake_gets_its_own_advice(tmp_path, arguments, hint):
    usual = [str(SAMPLE), "--tokenizer", "demo", "--output", str(tmp_path / "o")]
    assert hint in CliRunner().invoke(command, [*usual, *arguments]).stderr


def test_a_misspelt_sources_key_is_named(tmp_path):
    with pytest.raises(MindshardError, match="Did you mean `sources`"):
        convert(recipe={"source": [{"path": "a"}], "tokenizer": "demo"}, output=tmp_path / "o")
