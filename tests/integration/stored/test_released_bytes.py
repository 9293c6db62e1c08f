import json

import pytest

from tests.stored.test_released_bytes import RECORDED, WITH_TRANSFORMERS, hashes
from tests.support import ROOT


@pytest.mark.parametrize("case", WITH_TRANSFORMERS)
def test_the_same_bytes_as_released(case, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert hashes(case, tmp_path / "out") == json.loads(RECORDED.read_bytes())[case]
