"""The example recipes, and the predecessors' golden outputs."""

import hashlib
import json
import re

import numpy as np
import pytest
import yaml
from sentencepiece import SentencePieceProcessor

from converters import MindshardError, convert
from tests.support import DEMO, ROOT, SAMPLE, invoke, tree
from tools.write_schemas import schemas

RECIPES = ROOT / "examples/recipes"


def golden_of(assets, name):
    return json.loads((assets / f"golden/{name}.json").read_text())


def digest(rows):
    sha = hashlib.sha256()
    for ids, labels in rows:
        sha.update(np.array(ids + labels, "<i4").tobytes())
    return sha.hexdigest()


def test_the_published_schemas_follow_the_types():
    assert {path: path.read_text() for path in schemas()} == schemas(), "run tools/write_schemas.py"


def test_flags_override_a_recipe_and_its_manifest_says_all(tmp_path):
    flags = ["--seq-length", 40, "--validation", 3, "--filter", "chars(id) < 2", "--shuffle"]
    recipe = ["--recipe", RECIPES / "qa-llama.yaml"]
    result = invoke(
        "convert", "examples/chat_zh.jsonl", *recipe, *flags, "--output", tmp_path / "a", "--json"
    )
    manifest = json.loads(result.stdout)
    assert [split["rows"] for split in manifest["splits"].values()] == [6, 3]
    assert (manifest["recipe"]["truncate"], manifest["recipe"]["seq_length"]) == ("left", 40)
    (tmp_path / "r.yaml").write_text(yaml.safe_dump(manifest["recipe"]))
    invoke("convert", "--recipe", tmp_path / "r.yaml", "--output", tmp_path / "b")
    assert tree(tmp_path / "b") == tree(tmp_path / "a")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("seq_lenght: 5", "Did you mean `seq_length`"),
        ("truncate: rigth", "Did you mean `right`"),
        ("sources: [{path: a, filter: []}]", "sources[0]`. Did you mean `filters`"),
        ("seed: 1\nseed: 2", "set twice"),
        ("max_packs: 3", "for --target packed"),
        ("target: shift", "Choose one of"),
        ("sources: [{path: a, weight: 1}, {path: b}]", "every source a `weight`"),
        ("sources: [{path: a, filters: [a = b]}]", "FIELD matches REGEX"),
        ("sources: [{path: a, replace: [{pattern: (}]}]", "no regular expression"),
        ("sources: [{path: a, replace: [{pattern: a, by: \\1}]}]", "`by` is wrong"),
        ("a: &a [*a, *a]", "expands to more than"),
        ("a: !!python/object/apply:os.getcwd []", "not valid"),
    ],
)
def test_mistakes_in_a_recipe(tmp_path, line, message):
    sources = "" if "sources" in line else f"sources: [{{path: {SAMPLE}}}]\n"
    (tmp_path / "r.yaml").write_text(f"\ufeff{sources}tokenizer: demo\r\n{line}\n")
    with pytest.raises(MindshardError, match=re.escape(message)):
        convert(recipe=tmp_path / "r.yaml", output=tmp_path / "out")


def longllama_source(number):
    source = yaml.safe_load((RECIPES / "longllama.yaml").read_text())["sources"][number]
    return {key: value for key, value in source.items() if key not in ("weight", "filters")}


def test_longllama_instructions(assets, converted):
    golden = golden_of(assets, "longllama_instruction")
    result = converted(
        assets / golden["input"],
        recipe={
            "sources": [longllama_source(0)],
            "max_prompt_tokens": 96,
            "max_answer_tokens": 128,
        },
        tokenizer=assets / golden["tokenizer"],
        seq_length=191,
    )
    assert digest((row["input_ids"], row["labels"]) for row in result.rows) == golden["sha256"]


def test_longllama_chat(assets, converted):
    golden = golden_of(assets, "longllama_chat")
    result = converted(
        assets / golden["input"],
        recipe={"sources": [longllama_source(1)]},
        replace=[{"pattern": "Vicuna", "by": "Shard"}, {"pattern": r"\(LMSYS\)"}],
        tokenizer=assets / golden["tokenizer"],
        seq_length=127,
    )
    assert digest((row["input_ids"], row["labels"]) for row in result.rows) == golden["sha256"]


OUR_FILTERS = [
    ["conversations.any.value matches .*翻译"],
    ["conversations.0.value matches 请"],
    ["conversations.all.value matches [^0-9]*$"],
    ["chars(conversations.*.value) < 200"],
    ["chars(conversations.1.value) > 150", "tokens(conversations.*.value) < 600"],
    ["tokens(conversations.*.value) > 900"],
]


@pytest.mark.parametrize("number", range(6))
def test_longllama_filters(assets, converted, number):
    golden = golden_of(assets, "longllama_filters")
    settings = {"tokenizer": assets / golden["tokenizer"], "template": "plain", "seq_length": 4096}
    result = converted(assets / golden["input"], filters=OUR_FILTERS[number], **settings)
    kept = np.load(result.folder / "train.samples.npy")["record"] - 1
    assert kept.tolist() == golden["cases"][number]["kept"]


def test_nemo_squad(assets, converted):
    golden = golden_of(assets, "nemo_squad")
    settings = {"tokenizer": assets / golden["tokenizer"], "seq_length": 2048}
    result = converted(assets / golden["input"], recipe=RECIPES / "nemo-squad.yaml", **settings)
    rows = result.rows
    lengths = np.load(result.folder / "train.samples.npy")["length"]
    # NeMo stores no padding, and real ids in the labels that its loss mask leaves out.
    ids = [row["input_ids"][:n] for row, n in zip(rows, lengths, strict=True)]
    assert digest((tokens[:-1], tokens[1:]) for tokens in ids) == golden["sha256"]
    for ours, theirs in zip(rows, golden["first_rows"], strict=False):
        pairs = zip(theirs["labels"], theirs["loss_mask"], strict=True)
        labels = [label if counts else -100 for label, counts in pairs]
        assert ours["labels"] == labels + [-100] * (2048 - len(labels))


@pytest.mark.parametrize("name", ["flat_sample", "nested_small"])
def test_squad_v2(assets, converted, name):
    path = assets / f"corpora/squad/squad_v2_{name}.json"
    questions = json.loads(path.read_bytes())["data"]
    if name.startswith("nested"):
        questions = [q for article in questions for p in article["paragraphs"] for q in p["qas"]]
    unanswerable = sum(q["answers"] in ([], {"answer_start": [], "text": []}) for q in questions)
    counts = converted(path, seq_length=4096).manifest.counts
    assert (counts.read, counts.dropped) == (len(questions), {"unanswerable": unanswerable})


def test_nemo_hellaswag(assets, converted):
    cases, model = golden_of(assets, "nemo_hellaswag")["cases"], assets / "tokenizers/llama2"
    unlabelled = (assets / "corpora/hellaswag/hellaswag_test_native.jsonl").read_text().splitlines()
    records = [*(case["record"] for case in cases), *map(json.loads, unlabelled)]
    result = converted(records, tokenizer=model)
    encode = SentencePieceProcessor(str(model / "tokenizer.model")).encode
    assert result.samples == [([1, *encode(case["text"])],) * 2 for case in cases]
    assert result.manifest.counts.dropped == {"unanswerable": len(unlabelled)}


def test_squad_and_hellaswag_wording_on_our_own_samples(converted):
    squad = converted(ROOT / "examples/data/squad.json", template="plain")
    ids, labels = squad.samples[0]
    assert DEMO.decode(ids).endswith(
        "minutes. Question: When does the ferry leave? Answer: at seven"
    )
    assert [label for label in labels if label != -100] == [*DEMO.encode(" at seven"), 2]
    assert [(r["record"], r["reason"]) for r in squad.rejects] == [(4, "unanswerable")]
    ids, _ = converted(ROOT / "examples/data/hellaswag.jsonl").samples[0]
    assert ids == DEMO.encode(
        "Home and Garden: How to brew tea. Boil the water. "
        "Then you pour it over the leaves. Wait three minutes."
    )
