import json

import numpy as np

from tests.support import ROOT, python


def loss_parity(folder, *arguments):
    result = python(ROOT / "tools/loss_parity.py", "--json", *arguments, cwd=folder)
    assert result.stdout, result.stderr
    return result, json.loads(result.stdout)


def gaps(curves):
    return np.abs(np.subtract(curves["mindformers"], curves["transformers"]))


def test_both_frameworks_give_one_curve(tmp_path):
    result, cases = loss_parity(tmp_path)
    assert result.returncode == 0, result.stderr
    names = [curves["case"] for curves in cases]
    assert names == ["aligned", "shifted", "aligned-pad-is-eos", "shifted-pad-is-eos"]
    for curves in cases:
        assert curves["steps_per_epoch"] < len(curves["mindformers"]) == 20
        assert gaps(curves)[0] <= 1e-5
        assert gaps(curves).max() <= 1e-3
        assert curves["mindformers"][-1] < curves["mindformers"][0] - 1
    assert [path.name for path in tmp_path.iterdir()] == ["loss-parity.png"]
    assert (tmp_path / "loss-parity.png").read_bytes().startswith(b"\x89PNG")


def test_eos_as_the_trainers_pad_id_parts_the_curves(tmp_path):
    result, [curves] = loss_parity(
        tmp_path, "--case", "aligned-pad-is-eos", "--set", "pad_token_id=2"
    )
    assert result.returncode == 1
    assert "DIFFER" in result.stderr
    assert gaps(curves).max() > 1e-3
