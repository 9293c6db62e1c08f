"""Every line of a table is a record or is shown as skipped, and no row merges or shifts unseen."""

import csv
import io
import json
import re

import pytest

from converters import MindshardError
from tests.sources.containers.reading import read
from tests.support import CASES


def pairs(*rows, names=("instruction", "output")):
    return [dict(zip(names, row, strict=True)) for row in rows]


TWO = pairs(("q1", "a1"), ("q2", "a2"))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("stray.tsv", "line 2, record 1: a quote opens a cell that runs over lines 2 to 3"),
        ("ragged.csv", "line 2, record 1: .*may have moved the cells"),
    ],
)
def test_a_row_that_merged_or_shifted_is_located(converted, name, message):
    with pytest.raises(MindshardError, match=message):
        converted(CASES / name)


def test_each_row_that_a_stray_quote_swallows_is_counted(converted, tmp_path):
    rows = [f"q{number}\ta{number}" for number in range(1000)]
    rows[101], rows[998] = 'q\t"Hello he said', 'q\tit is 5"'
    (tmp_path / "a.tsv").write_text("\n".join(["instruction\toutput", *rows]))
    result = converted(tmp_path / "a.tsv", skip_bad=True, seq_length=16)
    assert (result.manifest.counts.read, result.manifest.counts.kept) == (1000, 102)
    assert [reject["line"] for reject in result.rejects] == list(range(103, 1001))


@pytest.mark.parametrize("telling", ['"Hi," he said', 'a 5" disk and', '"never closed'])
def test_quotes_that_no_quoting_could_leave_are_text(tmp_path, telling):
    rows = [("q", '"Hello he said'), ("q", 'it is 5"'), ('"Why?"', "a"), ("q", telling)]
    lines = map("\t".join, [("instruction", "output"), *rows])
    result = read(tmp_path / "a.tsv", "\n".join(lines))
    assert result.records == pairs(*rows) and "Kept the quotes" in result.remarks


@pytest.mark.parametrize("name", ["catbom.csv", "twoheads.csv"])
def test_a_repeated_header_is_skipped_shown_and_obeyed(name):
    result = read(CASES / name)
    assert result.records == TWO and not result.warnings
    assert f"1 repeated header: {name} line 3." in result.remarks


@pytest.mark.parametrize("second", ['\ufeff"instruction","output"', "Instruction, OUTPUT"])
def test_a_header_is_known_again_in_another_spelling(tmp_path, second):
    records = read(tmp_path / "a.csv", f"instruction,output\nq1,a1\n{second}\nq2,a2\n").records
    assert [list(record.values()) for record in records] == [["q1", "a1"], ["q2", "a2"]]


def test_the_header_of_another_table_is_not_trained_on(tmp_path):
    start, path = "instruction,output\nq1,a1\n", tmp_path / "a.csv"
    result = read(path, start + "completion,prompt\na2,q2\n")
    assert result.records == [TWO[0], {"prompt": "q2", "completion": "a2"}]
    assert "another table: a.csv line 3" in result.warnings
    with pytest.raises(MindshardError, match=r"line 3: .*header of another table"):
        read(path, start + "row,prompt,completion\n1,q2,a2\n")
    rows = [("Name its kind.", "text", "output"), ("Opposite?", "input", "output")]
    content = "\n".join(map(",".join, [("instruction", "input", "output"), *rows]))
    assert read(path, content).records == pairs(*rows, names=("instruction", "input", "output"))


def test_rows_above_the_header_are_a_warning():
    result = read(CASES / "skiprows.csv")
    assert result.records == [{"prompt": "q3", "completion": "a3"}]
    assert "line 2 ('q1,a1'), line 3 ('q2,a2')" in result.warnings


def test_titles_and_empty_rows_are_shown_quietly(tmp_path):
    result = read(tmp_path / "a.csv", "sep=;\nMay, final;\ninstruction;output\nq1;a1\n;\nq2;a2\n")
    assert result.records == TWO and not result.warnings
    assert "line 1 ('sep=;'), line 2 ('May, final;')" in result.remarks
    assert "1 empty row: a.csv line 5" in result.remarks


@pytest.mark.parametrize(
    ("name", "content", "warning"),
    [
        ("a.csv", "instruction,input,output,id\nq,a,7\n", "fewer cells.*line 2"),
        ("a.csv", "instruction,,output\nq,a context,a\n", "no name: a.csv column 2"),
        ("a.tsv", 'instruction\toutput\nq\t"To be."\n', "quotes .* were removed: a.tsv line 2"),
        ("a.tsv", 'prompt\tcompletion\nq\t"a\tb"\nq\t"Hi\nq\t5"', "like rows: a.tsv line 3"),
    ],
)
def test_what_may_be_right_is_read_with_a_warning(tmp_path, name, content, warning):
    result = read(tmp_path / name, content)
    assert re.search(warning, result.warnings)
    assert result.records and all(isinstance(record, dict) for record in result.records)


def test_where_other_rows_are_quoted_a_few_lines_like_rows_are_only_shown(tmp_path):
    result = read(tmp_path / "a.csv", 'instruction,output\nq,"a, b"\nq,"Sum:\n1,000"\n')
    assert result.records == pairs(("q", "a, b"), ("q", "Sum:\n1,000")) and not result.warnings
    assert "resemble rows: a.csv line 3" in result.remarks


@pytest.mark.parametrize(
    "rows",
    [
        [("q", "Hello\nYes, indeed", "1")],
        [("q", "def f():\n\t\treturn 1", "1")],
        [("Is it so", " yes", "1"), ("And so", " no", "2")],
        [
            ("So, is it", " yes", "1"),
            ("q", "a", "2"),
            ("And so", " no", "3"),
            *[("q", "a", "")] * 3,
        ],
    ],
    ids=["prose", "code", "leading spaces", "some leading spaces"],
)
@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize("index", [False, True])
def test_a_table_from_a_real_writer_raises_no_alarm(tmp_path, rows, separator, index):
    names, out = ("prompt", "completion", "id"), io.StringIO()
    lines = [[number or ""] * index + list(row) for number, row in enumerate([names, *rows])]
    csv.writer(out, delimiter=separator).writerows(lines)
    result = read(tmp_path / "a.csv", out.getvalue())
    assert result.records == pairs(*rows, names=names) and not result.warnings


@pytest.mark.parametrize("separator", [",", "\t"])
def test_nor_does_real_data(assets, tmp_path, separator):
    records = json.loads((assets / "corpora/alpaca/alpaca_zh_demo.json").read_bytes())
    with (tmp_path / "a.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(records[0]), delimiter=separator)
        writer.writeheader()
        writer.writerows(records)
    result = read(tmp_path / "a.csv")
    assert result.records == records and not result.warnings


def test_what_is_said_does_not_depend_on_the_workers(converted, tmp_path):
    (tmp_path / "data").mkdir()
    for number in range(12):
        (tmp_path / f"data/{number:02}.csv").write_text("q0,a0\ninstruction,output\n,\nq,a\n")
    one, two = (converted(tmp_path / "data", workers=n, seq_length=8).manifest for n in (1, 2))
    assert (one.warnings, one.remarks) == (two.warnings, two.remarks)
    assert one.warnings[0].startswith("Skipped 12 lines") and "and 2 more" in one.warnings[0]
