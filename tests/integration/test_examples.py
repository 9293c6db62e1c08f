import math
import re

import pytest

from tests.support import DEMO, ROOT, SAMPLE, python

pytestmark = pytest.mark.long


@pytest.mark.parametrize(
    ("script", "target"), [("train_pytorch.py", "packed"), ("train_mindspore.py", "aligned")]
)
def test_example_learns(converted, tmp_path, script, target):
    folder = converted(SAMPLE, target=target, seq_length=64).folder
    result = python(ROOT / "examples" / script, folder, "--steps", 12, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", result.stdout)]
    assert len(losses) == 12
    assert losses[0] == pytest.approx(math.log(DEMO.vocab_size()), abs=0.3)  # a uniform guess
    assert losses[-1] < losses[0] - 0.3
