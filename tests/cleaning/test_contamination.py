"""`--decontaminate`, judged by a plain search for runs of words."""

import gzip
import json
import random

import pyarrow
import pyarrow.parquet
import pytest

from converters import MindshardError
from tests.encoding.jinja_support import call, said
from tests.support import CASES, chat, invoke, tree, write_jsonl

ENGLISH = "A ferry leaves the north pier at nine and sails twelve miles an hour. When does it land?"
CHINESE = "一艘渡船九点从北码头出发，每小时航行十二海里，请问它什么时候到达对岸？"
CLEAN = chat("q", "a")


@pytest.fixture
def is_dropped(converted, tmp_path):
    def run(item, record):
        tests = write_jsonl(
            tmp_path / "test.jsonl", [{"q": "nothing else has these very words"}, item]
        )
        result = converted([CLEAN, record], decontaminate=[tests], seq_length=1024)
        found = [entry for entry in result.rejects if entry["reason"] == "contaminated"]
        assert all(e["record"] == 2 and e["detail"].endswith("test.jsonl, record 2") for e in found)
        return bool(found)

    return run


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("So: " + ENGLISH.upper().replace(" ", " ,\n"), True),
        (" ".join(ENGLISH.split()[2:14]), True),
        (" ".join(ENGLISH.split()[2:13]), False),
        ("题目：" + CHINESE.replace("，", ", "), True),
        (CHINESE[:26], True),  # 24 characters and two commas
        (CHINESE[:25], False),
        (ENGLISH.translate({n: n + 0xFEE0 for n in range(0x21, 0x7F)}), True),  # full width
    ],
)
def test_twelve_words_or_twenty_four_characters(is_dropped, text, expected):
    assert is_dropped({"en": ENGLISH, "zh": {"deep": [CHINESE]}}, chat("q", text)) == expected


def test_short_texts(is_dropped):
    eight, four = "Which river runs through the city of Wuhan?", "地球为什么会自转"
    assert is_dropped({"q": eight, "a": ENGLISH}, chat(f"Quiz. {eight} Be brief.", "a"))
    assert not is_dropped({"q": eight}, chat(eight.replace("Wuhan", "Paris"), "a"))
    assert is_dropped({"q": four, "a": "B"}, chat(four + "？", "a"))
    assert is_dropped({"q": four, "context": CHINESE}, chat(four + "？\nA. 甲\nB. 乙", "a"))
    assert is_dropped({"q": four}, {"instruction": "回答：", "input": four, "output": "a"})
    assert not is_dropped({"q": four, "a": "B"}, chat(four + "，月球呢？", "B"))
    assert not is_dropped({"q": ENGLISH, "a": "I do not know."}, chat("q", "I do not know."))


def test_every_message_counts_but_no_run_crosses_two(is_dropped):
    item, user = {"messages": [said("user", ENGLISH)]}, said("user", "q")
    for record in (
        CLEAN | {"system": ENGLISH},
        {"text": ENGLISH},
        {"messages": [user, said("assistant", "a", reasoning=ENGLISH)]},
        {"messages": [user, said("assistant", "", tool_calls=[call("f", x=[ENGLISH])])]},
    ):
        assert is_dropped(item, record)
    assert not is_dropped(item, chat(ENGLISH[:41], ENGLISH[41:]))
    shared = CLEAN | {"system": ENGLISH}
    assert not is_dropped({"messages": [said("system", ENGLISH), said("user", CHINESE)]}, shared)
    assert not is_dropped({"system": ENGLISH, "q": CHINESE}, shared)


def test_against_a_plain_search(converted, tmp_path):
    rng = random.Random(0)

    def words(count):
        return rng.choices(["ab", "ba", "c"], k=count)

    def runs(text):
        return {tuple(text[n : n + 12]) for n in range(len(text) - 11)}

    items, texts = [words(60) for _ in range(600)], [words(rng.randint(1, 30)) for _ in range(500)]
    tests = write_jsonl(tmp_path / "test.jsonl", [{"x": " ".join(item)} for item in items])
    result = converted([chat(" ".join(text), "a") for text in texts], decontaminate=tests)
    known = set().union(*map(runs, items))
    expected = [number for number, text in enumerate(texts, 1) if runs(text) & known]
    assert [entry["record"] for entry in result.rejects] == expected and 50 < len(expected) < 250
    for entry in result.rejects:
        assert runs(items[int(entry["detail"].split()[-1]) - 1]) & runs(texts[entry["record"] - 1])


def test_any_container(converted, tmp_path):
    files = {
        "a.json": json.dumps([{"stem": CHINESE}], indent=1),
        "wrapped.json": json.dumps({"data": [{"stem": CHINESE}]}),
        "titled.csv": f"\ufeffMy test set\r\nid;stem\r\n1;{CHINESE}\r\n",
        "no_header.csv": f"{CHINESE},one,two,A\n{ENGLISH},three,four,B\n",
        "one_word.csv": f"{CHINESE.replace('，', '')[:-1]},one,two\n{ENGLISH},three,four\n",
        "one_column.csv": f"stem\n{CHINESE}\n",
        "cell.tsv": f"id\tturns\n1\t{json.dumps([CHINESE])}\n",
        "lines.txt": f"{ENGLISH}\n{CHINESE}\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, "utf-8")
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(json.dumps({"stem": CHINESE}).encode()))
    pyarrow.parquet.write_table(pyarrow.table({"stem": [CHINESE]}), tmp_path / "a.parquet")
    (tmp_path / "gbk.txt").write_text(CHINESE, "gb18030")
    test_sets = [tmp_path / name for name in (*files, "a.jsonl.gz", "a.parquet")]
    for test_set in (*test_sets, {"path": str(tmp_path / "gbk.txt"), "encoding": "gb18030"}):
        result = converted([CLEAN, chat(CHINESE, "a")], decontaminate=[test_set], strict=True)
        assert result.manifest.counts.dropped == {"contaminated": 1}, test_set


def test_what_cannot_be_compared_is_said(converted, tmp_path):
    tests = write_jsonl(tmp_path / "test.jsonl", [{"q": ENGLISH}, {"q": "1+1?"}])
    [warning] = converted([CLEAN], decontaminate=tests).manifest.warnings
    assert warning.startswith("1 test item is not looked for") and "record 2" in warning
    [warning, _] = converted(
        [CLEAN, *[chat(ENGLISH, "a")] * 11], decontaminate=tests
    ).manifest.warnings[::-1]
    assert "stock phrase" in warning
    for text, problem in (
        ('{"q": "1+1?"}', "long enough"),
        ('{"q": "a"}\n{"q', "record 2"),
        ("", "no records"),
    ):
        tests.write_text(text)
        with pytest.raises(MindshardError, match=f"--decontaminate.*{problem}"):
            converted([CLEAN], decontaminate=tests)


def test_the_flag_may_come_twice_and_the_manifest_repeats_it(tmp_path):
    write_jsonl(tmp_path / "in.jsonl", [CLEAN, chat(ENGLISH, "a"), chat("q", CHINESE)])
    for name, text in (("en", ENGLISH), ("zh", CHINESE)):
        write_jsonl(tmp_path / f"{name}.jsonl", [{"q": text}])
    flags = "--tokenizer", "demo", "--decontaminate", "en.jsonl", "--decontaminate", "zh.jsonl"
    result = invoke("convert", "in.jsonl", *flags, "--output", "one", cwd=tmp_path)
    assert "3 read, 1 kept" in result.stderr and "Compared with the 2 test items" in result.stderr
    invoke("convert", "--recipe", "one/manifest.json", "--output", "two", cwd=tmp_path)
    assert tree(tmp_path / "one") == tree(tmp_path / "two")


@pytest.mark.parametrize(
    ("case", "dropped"), [("json_text", [1, 2]), ("topic", [1]), ("hindi", [])]
)
def test_json_is_text_too_a_sentence_is_no_label_and_marks_split_no_word(converted, case, dropped):
    tests = CASES / f"{case}_test.jsonl"
    result = converted(CASES / f"{case}.jsonl", decontaminate=tests, seq_length=1024)
    assert [e["record"] for e in result.rejects if e["reason"] == "contaminated"] == dropped


def test_words_with_combining_marks(is_dropped):
    words = [
        "तुम",
        "बताओ",
        "कि",
        "मैं",
        "कल",
        "दिल्ली",
        "जाऊँगा",
        "और",
        "वहाँ",
        "काम",
        "करूँगा",
        "या",
        "नहीं",
    ]
    item = {"q": " ".join(words)}
    assert is_dropped(item, chat("q", " ".join(words[1:])))
    assert not is_dropped(item, chat("q", " ".join(words[2:])))
    assert not is_dropped(item, chat("q", " ".join(words[1:]).replace("कि", "की")))


def test_a_system_text_within_json_is_not_looked_for(is_dropped):
    turns = [said("system", ENGLISH), said("user", CHINESE)]
    item = {"messages": json.dumps(turns, ensure_ascii=False)}
    assert is_dropped(item, chat(CHINESE, "a"))
    assert not is_dropped(item, CLEAN | {"system": ENGLISH})


def test_fields_that_differ_only_in_case_both_count(is_dropped):
    assert is_dropped({"A": ENGLISH, "a": "B"}, chat(ENGLISH, "a"))


def test_every_text_that_is_not_looked_for_is_counted(converted, tmp_path):
    result = converted(CASES / "short_q.jsonl", decontaminate=CASES / "short_q_test.jsonl")
    [warning] = result.manifest.warnings
    assert warning.startswith("1 test item has a question that is too short")
    assert "as too short: 'question' (1), 'b' (1), 'answer' (1)." in str(result.manifest.remarks)

    items = [
        {"question": "Why?", "passage": ENGLISH, "answer": "B", "topic": "Who sails the ferry?"},
        {"question": "地球为什么会自转", "answer": "A", "system": CHINESE},
    ]
    tests = write_jsonl(tmp_path / "test.jsonl", items)
    remarks = " ".join(converted([CLEAN], decontaminate=tests, strict=True).manifest.remarks)
    assert "as too short: 'answer' (2), 'question' (1)." in remarks
    assert "or metadata: 'topic' (1), 'system' (1)." in remarks
