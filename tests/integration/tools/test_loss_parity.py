import json

import numpy as np
import pytest

from tests.support import ROOT, python

pytestmark = pytest.mark.long


def loss_parity(folder, *arguments):
    result = python(ROOT / "tools/loss/parity.py", "--json", *arguments, cwd=folder)
    assert result.stdout, result.stderr
    return result, json.loads(result.stdout)


def gaps(curves, name="loss"):
    return np.abs(np.subtract(curves["mindformers"][name], curves["pytorch"][name]))


def test_both_frameworks_give_one_curve(tmp_path):
    result, cases = loss_parity(tmp_path)
    assert result.returncode == 0, result.stderr
    names = [curves["case"] for curves in cases]
    assert names[:4] == ["aligned", "interleaved", "micro-batches", "per-token"]
    assert names[4:] == ["qwen3-shifted", "qwen3-packed"]
    for curves in cases:
        assert len(curves["mindformers"]["loss"]) == 20
        assert gaps(curves)[0] <= 1e-5
        assert gaps(curves).max() <= 1e-4
        assert np.ptp(curves["mindformers"]["loss"]) > 0.1  # another batch would have another loss
    for curves in cases[:4]:
        theirs = curves["mindformers"]
        assert (gaps(curves, "grad_norm") / theirs["grad_norm"]).max() <= 1e-4
        assert gaps(curves, "lr").max() <= 1e-6 * max(theirs["lr"])
        assert theirs["loss"][-1] < theirs["loss"][0] - 1
    assert [path.name for path in tmp_path.iterdir()] == ["loss-parity.png"]
    assert (tmp_path / "loss-parity.png").read_bytes().startswith(b"\x89PNG")


MISTAKES = [
    "--case interleaved --case qwen3-shifted --set model.model_config.pad_token_id=2",
    '--case aligned --set optimizer={"type":"AdamWeightDecay","beta2":0.95,"eps":1e-8}',
    "--case qwen3-shifted --case qwen3-packed --shift 1",
    "--case qwen3-shifted --shift -1",
]
# One process for all of them, with few steps and no picture, to save time.
WITH_EACH = """
import sys
from tools.loss import parity as loss_parity
loss_parity.STEPS, loss_parity.plot = 3, lambda *_: None
for arguments in sys.argv[1:]:
    assert loss_parity.main(["--json", *arguments.split()]) == 1
"""


def test_each_mistake_parts_the_curves(tmp_path):
    result = python("-c", WITH_EACH, *MISTAKES, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    lines = [line for line in result.stdout.splitlines() if line.startswith('[{"case"')]
    cases = [curves for line in lines for curves in json.loads(line)]
    assert result.stderr.count("DIFFER") == len(cases) == 6
    assert all(gaps(curves).max() > 1e-3 for curves in cases)
