import datasets
import numpy as np
import pytest

from converters import MindshardError
from tests.sources.containers import test_collections as quick
from tests.sources.containers.test_collections import RECORDS

rows = quick.rows  # a fixture
COLUMNS = {name: [record[name] for record in RECORDS] for name in RECORDS[0]}


def test_python_objects(rows):
    dataset = datasets.Dataset.from_list(RECORDS)
    odd = [record | {"prompt": np.str_(record["prompt"]), "unused": object()} for record in RECORDS]
    for data in (
        RECORDS,
        iter(RECORDS),
        COLUMNS,
        odd,
        dataset,
        dataset.to_iterable_dataset(),
        dataset.to_pandas(),
    ):
        assert rows(data, workers=1) == {"train": rows.expected}
    assert rows(dataset.select([7, 2]), workers=2) == {
        "train": [rows.expected[7], rows.expected[2]]
    }
    with pytest.raises(MindshardError, match=r"python\[train\], record 2: .*surrogate"):
        rows([RECORDS[0], {"prompt": "\ud83d", "completion": "a"}])
