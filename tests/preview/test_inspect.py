import json
import shutil
import unicodedata

import pytest

from converters import convert
from tests.support import DEMO, ROOT, SAMPLE, chat, invoke, write_jsonl

TWO_TURNS = chat("你好", "再见", "one more", "done")
USER, ASSISTANT, EOS = DEMO.id_to_piece(195), DEMO.id_to_piece(196), DEMO.eos_id()
PLAIN = {"NO_COLOR": None, "FORCE_COLOR": None, "COLUMNS": "80"}


def inspect(*arguments, env=None):
    return invoke("inspect", *arguments, env=PLAIN | (env or {}))


def rows_of(*arguments):
    result = inspect(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["rows"]


def runs_of(row):
    return [run for part in row["parts"] for run in part["runs"]]


def marked(row):
    return [(run["kind"], run["trained"], run["text"].strip()) for run in runs_of(row)]


def margins(output):
    """The words left of the bar, without the position, and the text right of it."""
    halves = (line.split(" | ", 1) for line in output.splitlines() if line[28:31] == " | ")
    return [(" ".join(left[8:].split()), right.strip()) for left, right in halves]


@pytest.mark.parametrize("target", ["aligned", "aligned-qwen", "shifted", "shifted-mask", "packed"])
def test_every_layout_shows_the_same_conversation(converted, target):
    folder = converted([TWO_TURNS], template="baichuan2", target=target, seq_length=64).folder
    *lines, padding = (
        pair for pair in margins(inspect(folder).stdout) if pair[0] != "unused label"
    )
    assert lines == [
        ("untrained control", USER),
        ("untrained text", "你好"),
        ("untrained control", ASSISTANT),
        ("trained text", "再见"),
        ("relabelled control", USER),
        ("trained as", "</s>"),
        ("untrained text", "one more"),
        ("untrained control", ASSISTANT),
        ("trained text", "done"),
        ("trained control", "</s>"),
    ]
    tokens = sum(len(DEMO.encode(turn["value"])) + 1 for turn in TWO_TURNS["conversations"]) + 1
    spare = 64 - tokens + (target in ("aligned", "aligned-qwen", "packed"))
    assert padding == ("untrained padding", f"<unk> ×{spare}")


@pytest.mark.parametrize("target", ["aligned", "shifted", "packed"])
@pytest.mark.parametrize("settings", [{"template": "baichuan2"}, {"train": "everything"}, None])
def test_trained_tokens_are_those_that_the_loss_sees(converted, target, settings):
    documents = [{"text": "春天来了。" * n} for n in (1, 30, 2, 9, 4)]
    data = documents if settings is None else SAMPLE
    done = converted(
        data, target=target, seq_length=24, **{"template": "llama2"} | (settings or {})
    )
    for stored, row in zip(done.rows, rows_of(done.folder, "--rows", "0-999"), strict=True):
        shown = [
            DEMO.piece_to_id(run["label"]) if run["label"] else token
            for run in runs_of(row)
            for token in run["ids"] * run["trained"]
        ]
        assert shown == [n for n in stored["labels"][target == "aligned" :] if n != -100]
        assert row["tokens"] + row["padding"] == len(stored["input_ids"])


def test_a_pack_shows_its_boundaries_origins_and_last_targets(converted, tmp_path):
    records = [chat(f"问{n}", f"答{n}") for n in (1, 2, 3)]
    done = converted(records, template="baichuan2", target="packed")
    *samples, padding = rows_of(done.folder)[0]["parts"]
    starts = [part["start"] for part in [*samples[1:], padding]]
    assert starts == done.rows[0]["actual_seq_len"][:3]
    assert sorted(part["record"] for part in samples) == [1, 2, 3]
    for part in samples:
        *_, answer, last = part["runs"]
        assert part["file"] == str(tmp_path / "in0.jsonl")
        assert answer["text"].strip() == f"答{part['record']}"
        assert (last["start"], last["ids"], last["trained"]) == (None, [EOS], True)
    assert "-- sample 3 of 3" in inspect(done.folder).stdout


def test_bytes_join_into_characters_and_a_cut_one_is_escaped(converted):
    assert sum(map(DEMO.is_byte, DEMO.encode("饕餮"))) == 6
    records, length = [chat("a", "饕餮")], 2 + len(DEMO.encode("a") + DEMO.encode("饕餮"))
    whole = converted(records, template="baichuan2")
    assert ("text", True, "饕餮") in marked(rows_of(whole.folder)[0])
    cut = converted(records, template="baichuan2", seq_length=length - 2)
    assert marked(rows_of(cut.folder)[0])[-1] == ("text", True, "饕\\xe9\\xa4")


def test_seq2seq_has_two_sides(converted):
    (row,) = rows_of(converted([chat("你好", "再见")], target="seq2seq").folder)
    assert [part["role"] for part in row["parts"]] == ["input", "padding", "labels", "padding"]
    texts = [entry for entry in marked(row) if entry[0] == "text"]
    assert texts == [("text", False, "你好"), ("text", True, "再见")]


def test_random_padding_stands_on_both_sides(converted):
    done = converted([TWO_TURNS], template="llama2", padding="random")
    before, sample, after = rows_of(done.folder)[0]["parts"]
    assert (before["role"], after["role"]) == ("padding", "padding")
    assert sample["start"] == before["tokens"] == done.rows[0]["input_ids"].index(DEMO.bos_id())


def test_text_and_file_names_cannot_forge_a_line_or_drive_the_terminal(converted, tmp_path):
    forged = "       9  trained    control | </s>"
    text = f"\x1b[32m\r\u202e\n{forged}\n{'宽' * 100}{forged}\u2028Row 7: </s>"
    data = write_jsonl(tmp_path / "a\nRow 8\x1b[2J.jsonl", [chat(text, "好")])
    output = inspect(converted(data, template="baichuan2", seq_length=1024).folder).stdout
    assert not set(output) & set("\x1b\r\u202e\u2028")
    assert [line[:5] for line in output.splitlines() if line.startswith("Row")] == ["Row 0"]
    assert [left for left, _ in margins(output)].count("trained control") == 1
    for line in output.splitlines():
        cells = sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line)
        assert cells <= 80 or " | " not in line


def test_colour_only_adds_to_the_words(converted):
    folder = converted([TWO_TURNS], template="baichuan2").folder
    assert "\x1b[32m再见" in inspect(folder, env={"FORCE_COLOR": "1"}).stdout.replace("m ", "m")
    refused = inspect(folder, env={"FORCE_COLOR": "1", "NO_COLOR": "1"}).stdout
    assert refused == inspect(folder).stdout
    assert "\x1b" not in refused


def test_rows_are_chosen_by_number_record_and_split(converted):
    folder = converted(SAMPLE, template="baichuan2", validation=4).folder
    assert [row["number"] for row in rows_of(folder)] == [0, 1, 2]
    assert [row["number"] for row in rows_of(folder, "--rows", "5,18-99,-1")] == [5, 18, 19, 19]
    record = rows_of(folder, "--split", "validation", "--rows", 2)[0]["parts"][0]["record"]
    assert [row["number"] for row in rows_of(folder / "validation", "--record", record)] == [2]
    mistakes = {"no row 20": ("--rows", 20), "0-4": ("--rows", "3-1"), "rejects": ("--record", 99)}
    for message, arguments in mistakes.items():
        result = inspect(folder, *arguments)
        assert (result.exit_code, message in result.stderr) == (2, True)


def test_a_moved_flat_set_reads_by_its_own_tokenizer_copy(tmp_path):
    model = shutil.copy(ROOT / "tokenizers/demo/tokenizer.model", tmp_path / "mine.bin")
    data = write_jsonl(tmp_path / "in.jsonl", [TWO_TURNS])
    convert(data, output=tmp_path / "a/set", tokenizer=model, template="baichuan2", flat=True)
    model.unlink()
    moved = (tmp_path / "a").rename(tmp_path / "b")
    assert ("text", True, "再见") in marked(rows_of(moved / "set")[0])
    shutil.rmtree(moved / "set.tokenizer")
    assert "tokenizer is missing" in inspect(moved / "set").stdout
    assert ("ids", True, " ".join(map(str, DEMO.encode("再见")))) in marked(
        rows_of(moved / "set")[0]
    )


def test_mock_rows_read_as_their_numbers(converted):
    recipe = {"sources": [{"mock": {"rows": 2}}]}
    done = converted(None, recipe=recipe, tokenizer="numbers:50", target="shifted", seq_length=8)
    numbers = " ".join(text for *_, text in marked(rows_of(done.folder)[0])).split()
    assert list(map(int, numbers)) == [*done.rows[0]["input_ids"], done.rows[0]["labels"][-1]]


@pytest.mark.parametrize("target", ["aligned", "aligned-qwen", "shifted", "packed"])
@pytest.mark.parametrize("pad_id", [0, EOS])
def test_masks_are_found_without_a_manifest(converted, target, pad_id):
    folder = converted([TWO_TURNS] * 2, template="llama2", target=target, pad_id=pad_id).folder
    (folder / "manifest.json").unlink()
    runs = marked(rows_of(folder, "--tokenizer", "demo")[0])
    trained = [text for _, is_trained, text in runs if is_trained]
    assert trained == ["再见", "</s>", "done", "</s>"] * (1 + (target == "packed"))
    assert runs[-1][:2] == ("padding", False)


@pytest.mark.parametrize("model", ["qwen-tiktoken/qwen.tiktoken", "qwen2.5"])
def test_byte_level_vocabularies(converted, assets, model):
    done = converted([chat("你好", "饕餮🦜")], tokenizer=assets / "tokenizers" / model)
    runs = marked(rows_of(done.folder)[0])
    assert [run for run in runs if run[1]] == [
        ("text", True, "饕餮🦜"),
        ("control", True, "<|im_end|>"),
    ]
