import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def assets():
    folder = os.environ.get("MINDSHARD_ASSETS")
    if not folder:
        pytest.skip("needs real corpora and vocabularies: set MINDSHARD_ASSETS")
    return Path(folder)
