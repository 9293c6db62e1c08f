import shutil
import tracemalloc

import msgspec
import numpy as np
import pytest

from converters.checks.verify import verify
from converters.core.errors import MindshardError
from converters.pipeline.reshard import reshard
from converters.readers import open_shards
from converters.sets.manifests import read_output
from tests.mindrecord import sets
from tests.mindrecord.sets import flip, mindspore_rows, plain, table, write_with_file_writer
from tests.pipeline.test_reshard import FIRST, ours
from tests.support import tree


def test_every_split_is_rewritten_and_verified(tmp_path):
    folder = ours(tmp_path / "out", 2)
    manifest = read_output(folder / "manifest.json").manifest
    shutil.copytree(folder / "train", folder / "test")
    shutil.copy(folder / "train.samples.npy", folder / "test.samples.npy")
    files = {name.replace("train", "test"): entry for name, entry in manifest.files.items()}
    train = manifest.splits["train"]
    test = msgspec.structs.replace(train, shards=[s.replace("train", "test") for s in train.shards])
    both = {"files": manifest.files | files, "splits": {"train": train, "test": test}}
    (folder / "manifest.json").write_bytes(msgspec.structs.replace(manifest, **both).to_bytes())

    flat, rows = tmp_path / "flat/x.mindrecord", mindspore_rows(folder / FIRST)
    reshard(folder, flat, flat=True, shards=3)
    held_out = flat.with_name("x.mindrecord.test1")
    assert mindspore_rows(held_out) == mindspore_rows(f"{flat}0") == rows
    assert open_shards(held_out).split == "test" and len(open_shards(flat, "test").samples) == 24
    assert (verify(flat).faults, verify(flat).rows) == ([], 48)
    flip(held_out, -1)
    assert [fault.file for fault in verify(flat).faults] == [str(held_out)]


@pytest.mark.parametrize(("rows", "shards"), [(900, 1), (900, 11), (2, 4)])
def test_a_foreign_set_of_every_column_type(tmp_path, rows, shards):
    source = write_with_file_writer(tmp_path / "old/x.mindrecord", table(rows), shards=2)
    reshard(source, tmp_path / "new", shards=shards)
    assert len(list((tmp_path / "new/train").iterdir())) == 2 * shards
    for columns in (None, ["label", "title"]):  # the second come from the index
        expected = mindspore_rows(source, columns_list=columns)
        assert mindspore_rows(tmp_path / "new" / FIRST, columns_list=columns) == expected
    assert verify(tmp_path / "new").faults == []


@pytest.mark.parametrize("names", [["title", "label"], ["image"]])
def test_a_foreign_set_with_only_scalars_or_only_bytes(tmp_path, names):
    rows, schema = [{n: r[n] for n in names} for r in table(9)], {n: sets.SCHEMA[n] for n in names}
    source = write_with_file_writer(tmp_path / "x.mindrecord", rows, schema=schema)
    reshard(source, tmp_path / "y.mindrecord", flat=True, shards=2)
    assert mindspore_rows(tmp_path / "y.mindrecord0") == plain(rows)


def test_version_2_becomes_version_3(tmp_path):
    arrays = [[1, -100, 2**31 - 1], [7], [300, 5]]
    reshard(sets.write_version_2(tmp_path / "x.mindrecord", arrays), tmp_path / "new", shards=2)
    assert mindspore_rows(tmp_path / "new" / FIRST) == [{"ids": ids} for ids in arrays]
    assert b'"version":"3.0"' in (tmp_path / "new" / FIRST).read_bytes()


@pytest.mark.parametrize(("shards", "renamed"), [(1, [0]), (3, [1]), (3, [0, 1, 2])])
def test_renamed_foreign_shards_are_rescued_without_their_indexes(tmp_path, shards, renamed):
    first = write_with_file_writer(tmp_path / "old/x.mindrecord", table(9), shards)
    expected, paths = mindspore_rows(first), sorted(first.parent.glob("*.db"))
    for number in renamed:
        paths[number].unlink()
        given = paths[number].with_suffix("").rename(first.with_name(f"z{9 - number}"))
    reshard(given, tmp_path / "y.mindrecord", flat=True, shards=1)
    assert mindspore_rows(tmp_path / "y.mindrecord") == expected


def test_two_sets_that_were_written_under_one_name_are_not_mixed(tmp_path):
    write_with_file_writer(tmp_path / "x.mindrecord", table(4), 2)
    for path in list(tmp_path.iterdir()):
        path.rename(path.with_name("old" + path.name))
    write_with_file_writer(tmp_path / "x.mindrecord", table(6), 2)
    with pytest.raises(MindshardError, match=r"both written as 'x\.mindrecord1'"):
        reshard(tmp_path / "oldx.mindrecord0", tmp_path / "new")


@pytest.mark.parametrize("flat", [False, True])
def test_a_foreign_set_in_place_and_only_with_overwrite(tmp_path, flat):
    source = write_with_file_writer(tmp_path / "old/x.mindrecord", table(9))
    output = tmp_path / "new/y.mindrecord"
    reshard(source, output, flat=flat, shards=3)
    with pytest.raises(MindshardError, match="--overwrite"):
        reshard(source, output, flat=flat)
    reshard(output.parent if flat else output, output, flat=flat, shards=1, overwrite=True)
    assert len(tree(output.parent)) == 2
    assert mindspore_rows(output if flat else output / FIRST) == mindspore_rows(source)


def test_memory_does_not_grow_with_the_set(tmp_path):
    from mindspore.mindrecord import FileWriter

    writer = FileWriter(str(tmp_path / "x.mindrecord"))
    writer.add_schema({"data": {"type": "bytes"}})
    writer.write_raw_data(
        [{"data": np.full(1 << 18, n, np.uint8).tobytes()} for n in range(256)] * 2
    )
    writer.commit()
    tracemalloc.start()
    try:
        assert reshard(tmp_path / "x.mindrecord", tmp_path / "new").splits["train"].rows == 512
        assert tracemalloc.get_traced_memory()[1] < 64 << 20  # half of the set
    finally:
        tracemalloc.stop()
        shutil.rmtree(tmp_path)
