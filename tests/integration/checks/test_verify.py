import json
import shutil

import pytest

from converters import convert
from converters.checks.verify import verify
from tests.checks import test_verify as quick
from tests.checks.test_verify import SETTINGS, SHARD, blamed
from tests.mindrecord.sets import execute, flip, mindspore_rows, table, write_with_file_writer
from tests.support import SAMPLE, invoke

folder = quick.folder  # a fixture


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    return write_with_file_writer(folder / "x.mindrecord", table(400), shards=2)


@pytest.fixture
def foreign(original, tmp_path):
    return shutil.copytree(original.parent, tmp_path / "foreign") / original.name


INDEX_FAULTS = [
    "DELETE FROM INDEXES WHERE ROW_ID = 3",
    "UPDATE INDEXES SET PAGE_OFFSET_BLOB = PAGE_OFFSET_BLOB + 1 WHERE ROW_ID = 3",
    "UPDATE INDEXES SET ROW_GROUP_ID = 9 WHERE ROW_ID = 3",
    "UPDATE SHARD_NAME SET NAME = 'other'",
    "UPDATE INDEXES SET label_0 = 77 WHERE ROW_ID = 3",
    "UPDATE INDEXES SET big_0 = big_0 + 1 WHERE ROW_ID = 3",
    "UPDATE INDEXES SET ratio_0 = ratio_0 * 1.0001 WHERE ROW_ID = 3",
    "UPDATE INDEXES SET exact_0 = exact_0 + 1e-9 WHERE ROW_ID = 3",
    "UPDATE INDEXES SET title_0 = NULL WHERE ROW_ID = 3",
    "ALTER TABLE INDEXES RENAME COLUMN title_0 TO name_0",
]


@pytest.mark.parametrize("statement", INDEX_FAULTS)
def test_a_foreign_index_that_disagrees_with_its_shard(foreign, statement):
    index = foreign.with_name("x.mindrecord1.db")
    assert blamed(foreign) == []
    execute(index, statement)
    assert blamed(foreign) == [index]
    assert verify(foreign, rebuild_index=True).rebuilt == [str(index)]
    assert blamed(foreign) == []


def test_damage_to_the_primary_key_of_a_foreign_index(foreign):
    index = foreign.with_name("x.mindrecord1.db")
    [(page,)] = execute(index, "SELECT rootpage FROM sqlite_master WHERE type = 'index'")
    flip(index, page * 4096 - 1, bit=5)
    assert blamed(foreign) == [index]


def test_faults_in_a_foreign_folder(foreign):
    folder, second = foreign.parent, foreign.with_name("x.mindrecord1")
    write_with_file_writer(folder / "other/x.mindrecord", table(3), shards=3)
    for name in (second.name, f"{second.name}.db"):
        shutil.copy(folder / "other" / name, folder)
    assert blamed(foreign) == [second]
    second.unlink()
    shutil.copy(foreign, folder / "copy.mindrecord")
    flip(foreign, (1 << 14) + 19)  # the element count of the first cell
    assert blamed(folder) == [folder / "copy.mindrecord", foreign, second]


def test_mindspore_reads_a_rebuilt_foreign_index(foreign):
    from mindspore.mindrecord import MindPage

    scalars = {"columns_list": ["label", "big", "ratio", "title"]}  # these come from the index
    before = mindspore_rows(foreign), mindspore_rows(foreign, **scalars)
    for index in foreign.parent.glob("*.db"):
        index.unlink()
    result = verify(foreign, rebuild_index=True)
    assert (len(result.rebuilt), result.faults) == (2, [])
    assert (mindspore_rows(foreign), mindspore_rows(foreign, **scalars)) == before
    pages = MindPage(str(foreign), num_consumer=1)
    pages.category_field = "label"
    categories = json.loads(pages.read_category_info())["categories"]
    assert {c["name"]: c["count"] for c in categories} == {"0": 134, "1": 133, "2": 133}


def test_an_index_rebuilt_with_other_bytes_is_recorded(tmp_path):
    folder = tmp_path / "out"
    convert(SAMPLE, output=folder, writer="mindspore", workers=1, **SETTINGS)
    rows, index = mindspore_rows(folder / SHARD), folder / f"{SHARD}.db"
    theirs = index.read_bytes()
    index.unlink()
    assert blamed(folder, rebuild_index=True) == []
    assert index.read_bytes() != theirs
    assert blamed(folder) == [] and mindspore_rows(folder / SHARD) == rows
    flip(index, 5000)
    assert blamed(folder) == [index]


def test_exit_statuses_and_json(folder, foreign, tmp_path):
    passed = invoke("verify", foreign)
    assert passed.exit_code == 0 and "only the structure was checked" in passed.stderr
    (folder / f"{SHARD}.db").unlink()
    failed = invoke("verify", folder, "--json")
    assert failed.exit_code == 1 and f"{SHARD}.db: is missing" in failed.stderr
    assert [f["file"] for f in json.loads(failed.stdout)["faults"]] == [f"{folder / SHARD}.db"]
    assert invoke("verify", folder, "--rebuild-index").exit_code == 0
    assert invoke("verify", tmp_path / "nothing").exit_code == 2
    assert invoke("verify", folder / "tokenizer").exit_code == 2
