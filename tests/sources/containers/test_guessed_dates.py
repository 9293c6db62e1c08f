"""`datasets` takes a JSON text that looks like a date for a timestamp."""

import datasets
import pytest

from converters import MindshardError
from tests.support import write_jsonl


def test_a_respelled_date_is_refused_only_where_it_may_be_used(converted, tmp_path):
    def loaded(name, record):
        path = write_jsonl(tmp_path / name, [record])
        return datasets.Dataset.from_json(str(path), cache_dir=str(tmp_path / "cache"))

    with pytest.raises(MindshardError, match="column 'completion' for dates"):
        converted(loaded("used.jsonl", {"prompt": "When?", "completion": "2024-01-31"}))
    record = {"prompt": "When?", "completion": "Today"}
    dated = loaded("unused.jsonl", record | {"created": "2024-01-31"})
    assert converted(dated).rows == converted([record]).rows
