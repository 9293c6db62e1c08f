import json
import sqlite3
from contextlib import closing
from pathlib import Path

from converters.checks.parity.compare import check_parity
from converters.checks.parity.streams import Order
from converters.readers import shuffle
from tests.support import SAMPLE, chat, invoke, mindshard, write_foreign

JOB = ["--seed", 7, "--world-size", 5, "--epochs", 2, "--batch-size", 2]


def test_parity_holds_for_rows_and_batches(converted):
    result = mindshard("parity", converted(SAMPLE, shards=3).folder, *JOB, "--json")
    assert result.returncode == 0
    assert json.loads(result.stdout) == {
        "rows": 24,
        "batches": 30,
        "columns": ["input_ids", "labels"],
        "difference": None,
    }


def test_parity_fails_where_the_frameworks_read_different_values(tmp_path):
    rows = [{"input_ids": [1, 2, 3], "labels": [4, 5, last]} for last in (6, 7, 8)]
    path = write_foreign(tmp_path / "x.mindrecord", rows)
    # MindSpore follows the index, which now sends row 1 to the record of row 2.
    with closing(sqlite3.connect(f"{path}.db")) as index, index:
        columns = "PAGE_OFFSET_BLOB, PAGE_OFFSET_BLOB_END"
        index.execute(
            f"UPDATE INDEXES SET ({columns}) = (SELECT {columns} FROM INDEXES WHERE ROW_ID = 2) "
            "WHERE ROW_ID = 1"
        )
    result = invoke("parity", path)
    assert result.exit_code == 1
    assert "row 1, column labels, position 2: MindSpore reads 8, PyTorch 7" in result.stderr


def test_parity_fails_if_our_order_were_wrong(converted, monkeypatch):
    right = shuffle.permutation
    monkeypatch.setattr(shuffle, "permutation", lambda rows, seed: right(rows, min(seed, 8)))
    found = check_parity(converted(SAMPLE).folder, order=Order(7, 2, 2, 4, "stride")).difference
    assert (found.rank, found.epoch, found.step) == (0, 1, 0)


def test_a_digest_travels_between_frameworks(converted, tmp_path):
    records = [chat("问题", str(number)) for number in range(9)]
    folder, digest = converted(records).folder, tmp_path / "digest.json"
    other = converted([*records[:4], chat("问题", "x"), *records[5:]]).folder
    assert invoke("parity", folder, "--write-digest", digest, *JOB).exit_code == 0
    assert json.loads(digest.read_text())["framework"] == "mindspore"
    assert invoke("parity", folder, "--check-digest", digest).exit_code == 0
    result = invoke("parity", other, "--check-digest", digest)
    assert result.exit_code == 1 and "row 4" in result.stderr
    result = mindshard("parity", folder, "--check-digest", digest, "--framework", "mindspore")
    assert result.returncode == 2 and "needs torch" in result.stderr


def test_a_released_digest_still_checks_and_differs_from_the_pynative_trainers(tmp_path):
    shard = write_foreign(tmp_path / "x.mindrecord", [{"n": [n]} for n in range(5)])
    released = Path(__file__).with_name("released_digest.json")

    def parity(*arguments):
        return invoke("parity", shard, *arguments)

    assert parity("--check-digest", released).exit_code == 0
    job = ["--seed", 7, "--epochs", 2, "--batch-size", 2, "--trainer", "pynative"]
    assert parity(*job).exit_code == 0
    assert parity(*job, "--write-digest", tmp_path / "new.json").exit_code == 0
    first, _ = graph_epochs = json.loads(released.read_text())["epochs"]
    assert json.loads((tmp_path / "new.json").read_text())["epochs"] == [first] * 2 != graph_epochs


def test_what_cannot_be_checked_is_bad_input_not_a_fault(tmp_path):
    uneven = write_foreign(tmp_path / "x.mindrecord", [{"a": [1]}, {"a": [1, 2]}])
    result = invoke("parity", uneven, "--batch-size", 2)
    assert result.exit_code == 2 and "--batch-size 1" in result.stderr
    for command in (["parity"], ["verify"], ["doctor", "--config", SAMPLE]):
        result = invoke(*command, SAMPLE)
        assert result.exit_code == 2 and "not a MindRecord file" in result.stderr
