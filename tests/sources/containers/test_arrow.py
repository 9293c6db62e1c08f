"""Parquet files and the Arrow tables of `datasets`."""

import datasets
import pandas
import pyarrow
import pyarrow.parquet
import pytest

from converters import MindshardError, convert
from converters.sources.fields import Unread
from tests.sources.containers.reading import read
from tests.support import CASES


def test_twin_columns_are_refused(converted):
    frame = pandas.DataFrame([["q", "a", "b"]], columns=["instruction", "output", "output"])
    for data in (CASES / "dup.parquet", frame):
        with pytest.raises(MindshardError, match="two columns have the same name, 'output'"):
            converted(data, skip_bad=True)


def test_unused_columns_are_not_decoded(tmp_path):
    table = pyarrow.parquet.read_table(CASES / "ts.parquet")  # its date is past Python's last year
    datasets.Dataset(table, fingerprint="0").save_to_disk(tmp_path / "saved")
    [used] = table.drop_columns("t").to_pylist()
    for path in (CASES / "ts.parquet", tmp_path / "saved"):
        assert read(path).records == [used | {"t": Unread.VALUE}]
    records = read(CASES / "dict1000.parquet").records
    assert [record["source_doc"] for record in records] == [Unread.VALUE] * 1000


def test_a_transform_gets_every_column(converted, tmp_path):
    table = pyarrow.table({"q": ["问"], "a": ["答"]})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    expected = converted([{"prompt": "问", "completion": "答"}]).rows
    for data in (tmp_path / "a.parquet", datasets.Dataset(table, fingerprint="0")):
        result = converted(data, transform=lambda r, _: {"prompt": r["q"], "completion": r["a"]})
        assert result.rows == expected
        with pytest.raises(MindshardError, match=r"record 1: no known form .*'q', 'a'"):
            converted(data)
    with pytest.raises(MindshardError, match="cannot decode the column 't'"):
        converted(CASES / "ts.parquet", transform=lambda record, _: record)


def test_a_repeated_value_does_not_make_a_chunk_large(tmp_path):
    table = pyarrow.table({"text": ["x" * 20_000] * 1000})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    sizes = [len(chunk) for chunk in read(tmp_path / "a.parquet").chunks]
    assert sum(sizes) == 1000 and max(sizes) * 20_000 < 2 << 20


def test_a_column_of_nulls_is_absent_and_not_unread(tmp_path):
    table = pyarrow.table({"text": ["a"], "b": [None], "c": pyarrow.array([None], "string")})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    datasets.Dataset(table, fingerprint="0").save_to_disk(tmp_path / "saved")
    for name in ("a.parquet", "saved"):
        assert read(tmp_path / name).records == [{"text": "a", "b": None, "c": None}]


def test_a_field_of_mixed_types_is_not_trained_as_json_text(tmp_path):
    question = {"role": "user", "content": [{"type": "text", "text": "q"}]}
    records = [{"messages": [question, {"role": "assistant", "content": "a"}]}]
    dataset = datasets.Dataset.from_list(records, on_mixed_types="use_json")
    dataset.to_parquet(tmp_path / "a.parquet")
    dataset.save_to_disk(tmp_path / "saved")
    assert read(tmp_path / "a.parquet").records == read(tmp_path / "saved").records == records


def test_a_map_is_an_object(tmp_path):
    kind = pyarrow.list_(pyarrow.map_(pyarrow.string(), pyarrow.string()))
    turns = [{"role": "user", "content": "q"}, {}]
    table = pyarrow.table({"messages": pyarrow.array([turns], kind)})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet").records == [{"messages": turns}]


def test_a_page_that_fails_its_checksum_is_refused(tmp_path):
    path, options = tmp_path / "a.parquet", {"compression": None, "write_statistics": False}
    table = pyarrow.table({"text": ["right"]})
    pyarrow.parquet.write_table(table, path, write_page_checksum=True, **options)
    path.write_bytes(path.read_bytes().replace(b"right", b"wrong"))
    with pytest.raises(MindshardError, match="damaged Parquet"):
        convert(path, tokenizer="demo", output=tmp_path / "out")
