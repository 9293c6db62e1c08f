"""Seeded random tables, written by one side and read by the other."""

import numpy as np
import pytest
from mindspore.dataset import MindDataset
from mindspore.mindrecord import FileReader, FileWriter

from converters.mindrecord import writer
from converters.mindrecord.reader import ShardSet, members_of
from tests.mindrecord.sets import write_ours

EDGES = [0, -100, 127, 128, -128, -129, 32767, 32768, -32768, -32769, 2**31 - 1, -(2**31)]
NUMBERS = ["int32", "int64", "float32", "float64"]


def random_schema(rng):
    choices = [{"type": t} for t in [*NUMBERS, "string", "bytes"]]
    choices += [{"type": t, "shape": s} for t in NUMBERS for s in ([-1], [-1], [2, 3], [-1, 2])]
    names = rng.permutation(["a", "Z", "_b", "input_ids", "labels", "c9"])[: rng.integers(1, 7)]
    return {str(name): choices[rng.integers(len(choices))] for name in names}


def random_value(rng, spec):
    if spec["type"] == "string":
        return "".join(rng.choice(list("ab'\"中文🙂\n "), rng.integers(1, 3000)))
    if spec["type"] == "bytes":
        return rng.bytes(rng.integers(1, 3000))
    shape = [rng.integers(1, 200) if n < 0 else n for n in spec.get("shape", [])]
    if spec["type"].startswith("float"):
        values = np.asarray(rng.normal(size=shape), spec["type"])
    else:
        edges = EDGES + [2**31, -(2**63), 2**63 - 1] * (spec["type"] == "int64")
        values = np.array(rng.choice(edges[: rng.integers(1, len(edges) + 1)], shape), spec["type"])
    return values if shape else values.item()


def random_table(seed):
    rng = np.random.default_rng(seed)
    schema = random_schema(rng)
    rows = [
        {name: random_value(rng, spec) for name, spec in schema.items()}
        for _ in range(rng.integers(1, 60))
    ]
    return schema, rows, int(rng.choice([1, 1, 3, 11]))


def plain(row):
    arrays = {name: np.asarray(value) for name, value in row.items()}
    return {k: v.tobytes() if v.dtype.kind == "S" else v.tolist() for k, v in arrays.items()}


def read_with_mindspore(path):
    dataset = MindDataset(str(path), shuffle=False, num_parallel_workers=1)
    return [plain(row) for row in dataset.create_dict_iterator(1, output_numpy=True)]


@pytest.mark.parametrize("seed", range(25))
def test_mindspore_reads_what_we_write(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_USUAL_PAGE", 20_000)
    schema, rows, shards = random_table(seed)
    path = write_ours(tmp_path, schema, rows, shards)
    assert read_with_mindspore(path) == [plain(row) for row in rows]
    reader = FileReader(str(path), num_consumer=1)
    assert [plain(row) for row in reader.get_next()] == [plain(row) for row in rows]
    reader.close()


@pytest.mark.parametrize("seed", range(100, 125))
def test_we_read_what_mindspore_writes(seed, tmp_path):
    schema, rows, shards = random_table(seed)
    theirs = FileWriter(str(tmp_path / "x.mindrecord"), shards)
    theirs.set_page_size(1 << 15)
    theirs.set_header_size(1 << 16)
    theirs.add_schema(schema, "random")
    for start in range(0, len(rows), 17):
        theirs.write_raw_data(rows[start : start + 17])
    theirs.commit()
    path = tmp_path / writer.numbered_names("x.mindrecord", shards)[0]
    ours = ShardSet(members_of(path))
    assert len(ours) == len(rows)
    assert [plain(row) for row in ours] == read_with_mindspore(path)


def test_mindspore_appends_to_our_file_and_we_read_it_all(tmp_path):
    rows = [{"ids": np.arange(n, 70_000, 997, dtype=np.int32), "n": n} for n in range(300)]
    schema = {"ids": {"type": "int32", "shape": [-1]}, "n": {"type": "int32"}}
    path = write_ours(tmp_path, schema, rows[:5], 1)
    appender = FileWriter.open_for_append(str(path))
    appender.write_raw_data(rows[5:])
    appender.commit()
    assert [plain(row) for row in ShardSet([path])] == [plain(row) for row in rows]


def test_pages_grow_to_hold_a_huge_row(tmp_path):
    rows = [{"data": b"small"}, {"data": bytes(range(256)) * 140_000}, {"data": b"last"}]
    path = write_ours(tmp_path, {"data": {"type": "bytes"}}, rows, 1)
    dataset = MindDataset(str(path), shuffle=False, num_parallel_workers=1)
    found = [data.tobytes() for (data,) in dataset.create_tuple_iterator(output_numpy=True)]
    assert found == [row["data"] for row in rows]
