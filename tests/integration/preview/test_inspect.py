import pytest

from tests.preview.test_inspect import ASSISTANT, EOS, inspect, marked, rows_of
from tests.support import DEMO, write_foreign


def test_a_foreign_set_shows_ids_or_text_and_its_trained_padding(tmp_path):
    pytest.importorskip("mindspore")
    question, answer = DEMO.encode("你好"), DEMO.encode("再见")
    ids = [195, *question, 196, *answer, EOS, 0, 0, 0]
    labels = [-100] * (len(question) + 2) + ids[len(question) + 2 :]
    path = write_foreign(tmp_path / "set", [{"input_ids": ids, "labels": labels, "extra": [7, 8]}])
    (row,) = rows_of(path, "--tokenizer", "demo")
    assert marked(row)[2:] == [
        ("control", False, ASSISTANT),
        ("text", True, "再见"),
        ("control", True, "</s>"),
        ("padding", True, "<unk> ×3"),
    ]
    assert row["other_columns"] == {"extra": "7 8"}
    assert marked(rows_of(path)[0])[1] == ("ids", True, " ".join(map(str, [*answer, EOS])))
    assert "--tokenizer" in inspect(path).stdout


def test_labels_that_fit_no_layout_are_shown_apart(tmp_path):
    pytest.importorskip("mindspore")
    row = {"input_ids": [5, 6, 7, 8], "labels": [9, 10, -100], "actual_seq_len": [2, 4]}
    path = write_foreign(tmp_path / "set", [row])
    assert marked(rows_of(path)[0])[:2] == [("ids", False, "5 6 7 8"), ("ids", True, "9 10")]
    assert "labels are not the input_ids" in inspect(path).stdout
