import itertools
import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import invoke


@dataclass
class Run:
    prefix: Path
    status: int
    stdout: str
    stderr: str

    def sequences(self, suffix):
        """As MindFormers reads them."""
        from mindformers.dataset.blended_datasets.indexed_dataset import IndexedDataset

        assert self.status == 0, self.stderr
        dataset = IndexedDataset(f"{self.prefix}{suffix}")
        assert dataset.document_indices.tolist() == list(range(len(dataset) + 1))
        return [dataset[number].tolist() for number in range(len(dataset))]

    def refuses(self, words):
        assert (self.status, self.stdout) == (2, "") and words in self.stderr, self.stderr
        assert not list(self.prefix.parent.glob("*"))

    @property
    def json(self):
        return json.loads(self.stdout)


@pytest.fixture
def exported(tmp_path, mindformers):
    """Runs `mindshard export --to`, by default into a new folder."""
    numbers = itertools.count()

    def run(path, to, *flags, prefix=None):
        prefix = prefix or tmp_path / f"export{next(numbers)}" / "数据"
        arguments = [getattr(path, "folder", path), "--to", to, "--output", prefix, *flags]
        result = invoke("export", *arguments)
        return Run(prefix, result.exit_code, result.stdout, result.stderr)

    return run
