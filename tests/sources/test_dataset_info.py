"""LLaMA-Factory's dataset_info.json. Expected rows are those of plain records."""

import json
from collections import Counter

import pytest

from converters import MindshardError, convert
from converters.readers import open_shards
from tests.encoding.jinja_support import call, chatml, said
from tests.support import chat, invoke, tree, write_jsonl
from tools.sweep.vocabulary import write_model

ALPACA = {"instruction": "do", "input": "this", "output": "done"}
BROKEN = {"unused": {"script_url": 5, "columns": []}, "also unused": 7}


@pytest.fixture
def project(tmp_path):
    """Writes entries and their records. Returns the settings that convert them."""

    def write(**entries):
        folder = tmp_path / "data"
        folder.mkdir(exist_ok=True)
        info = dict(BROKEN)
        for name, (entry, records) in entries.items():
            write_jsonl(folder / f"{name}.jsonl", records)
            info[name] = {"file_name": f"{name}.jsonl"} | entry
        (folder / "dataset_info.json").write_text(json.dumps(info), "utf-8-sig")
        return {"dataset_info": folder / "dataset_info.json", "dataset": ",".join(entries)}

    return write


@pytest.mark.parametrize(
    ("entry", "record", "plain", "unused"),
    [
        ({}, ALPACA, chat("do\nthis", "done"), None),
        ({}, {"instruction": "do", "output": "done"}, chat("do", "done"), None),
        ({}, ALPACA | {"system": "s"}, chat("do\nthis", "done"), "system"),
        ({}, ALPACA | {"history": [["q", "a"]]}, chat("do\nthis", "done"), "history"),
        (
            {"columns": {"prompt": "instruction", "response": "output"}},
            ALPACA,
            chat("do", "done"),
            "input",
        ),
        (
            {"columns": {"query": "input", "response": "output"}},
            ALPACA,
            chat("this", "done"),
            "instruction",
        ),
        (
            {
                "columns": {
                    "prompt": "output",
                    "query": "b",
                    "response": "input",
                    "system": "c",
                    "history": "d",
                }
            },
            {"output": "do", "b": "this", "input": "done", "c": "s", "d": [["q", "a"]]},
            chat("q", "a", "do\nthis", "done") | {"system": "s"},
            None,
        ),
        ({"columns": {"prompt": "content"}}, {"content": "A text."}, {"text": "A text."}, None),
        ({"formatting": "sharegpt"}, chat("q", "a") | {"system": "s"}, chat("q", "a"), "system"),
        (
            {
                "formatting": "sharegpt",
                "columns": {"messages": "talk"},
                "tags": {
                    "role_tag": "who",
                    "content_tag": "says",
                    "user_tag": "gpt",
                    "assistant_tag": "human",
                },
            },
            {"talk": [{"who": "gpt", "says": "q"}, {"who": "human", "says": "a"}]},
            chat("q", "a"),
            None,
        ),
        (
            {"formatting": "sharegpt", "columns": {"messages": "conversations", "kto_tag": "good"}},
            chat("q", "a") | {"good": 0.5},
            chat("q", "a"),
            "good",
        ),
    ],
)
def test_only_the_named_columns_are_read(converted, project, entry, record, plain, unused):
    result = converted(None, **project(one=(entry, [record])))
    assert result.rows == converted([plain]).rows
    warnings = [text.split("'")[1] for text in result.manifest.warnings]
    assert warnings == [unused] * bool(unused)


def test_tags_for_tools(converted, project, tmp_path):
    source = chatml(
        "{{ m.content }}{% for c in m.tool_calls %}{{ c.function | tojson }}{% endfor %}"
    )
    write_model(tmp_path / "model", source, tells_stops=False)
    tags = {"role_tag": "from", "content_tag": "value", "user_tag": "u", "assistant_tag": "a"}
    entry = {
        "formatting": "sharegpt",
        "tags": tags | {"function_tag": "tool", "observation_tag": "o"},
    }
    record = chat(
        "q", '{"name": "f", "arguments": {"x": 1}}', "r", "a", roles=["u", "tool", "o", "a"]
    )
    turns = [
        said("user", "q"),
        said("assistant", "", tool_calls=[call("f", x=1)]),
        said("tool", "r"),
        said("assistant", "a"),
    ]
    settings = {"tokenizer": tmp_path / "model", "strict": True}
    result = converted(None, **project(one=(entry, [record])), **settings)
    assert result.rows == converted([{"messages": turns}], **settings).rows


def test_a_system_turn_wins_and_an_undesirable_answer_goes(converted, project):
    columns = {"messages": "conversations", "system": "s", "kto_tag": "good"}
    own = chat("turn", "q", "a", roles=["system", "human", "gpt"])
    records = [
        own | {"s": "column", "good": True},
        *(chat("q", "b") | {"good": no} for no in (False, 0)),
    ]
    result = converted(
        None, **project(one=({"formatting": "sharegpt", "columns": columns}, records))
    )
    assert result.rows == converted([own]).rows
    counts = result.manifest.counts
    assert (counts.dropped, counts.notes) == ({"undesirable": 2}, {"system_overridden": 1})


def test_ranking(converted, project):
    answers = {"chosen": "w", "rejected": "l"}
    turns = {name: {"from": "gpt", "value": text} for name, text in (("w", "good"), ("l", "bad"))}
    settings = project(
        a=(
            {"ranking": True, "columns": {"prompt": "q"} | answers},
            [{"q": "q", "w": "good", "l": "bad"}],
        ),
        b=(
            {
                "ranking": True,
                "formatting": "sharegpt",
                "columns": {"messages": "conversations"} | answers,
            },
            [chat("q") | turns],
        ),
    )
    plain = [{"prompt": "q", "chosen": "good", "rejected": "bad"}] * 2
    result = converted(None, target="paired", strict=True, **settings)
    assert result.rows == converted(plain, target="paired").rows
    assert "--target paired" in converted(None, **settings).manifest.warnings[0]
    chosen = converted(None, ignore_fields=["l"], strict=True, **settings)
    assert chosen.rows == converted([chat("q", "good")] * 2).rows


def test_num_samples_draws_and_repeats_in_the_order_named(converted, project):
    records = [ALPACA | {"output": f"{n}"} for n in range(50)]
    settings = project(
        few=({"num_samples": 12}, records[:5]),
        many=({"num_samples": 20}, records),
        all=({}, records[:3]),
    )
    draws = []
    for seed in (0, 0, 1):
        result = converted(None, seed=seed, **settings)
        table = open_shards(result.folder).samples
        assert table["file"].tolist() == [0] * 12 + [1] * 20 + [2] * 3
        assert sorted(Counter(table["record"][:12]).values()) == [2, 2, 2, 3, 3]
        assert result.manifest.counts.dropped == {"not_drawn": 30}
        draws.append(set(table["record"][12:32].tolist()))
    assert draws[0] == draws[1] != draws[2] and len(draws[0]) == 20 and max(draws[0]) > 20

    folder = converted(None, **settings | {"dataset": ["few"]}, validation=2).folder
    train, validation = (open_shards(folder, s).samples["record"] for s in ("train", "validation"))
    assert (len(train), len(validation)) == (10, 2) and not {*train} & {*validation}


def test_the_manifest_holds_the_recipe_and_repeats_without_the_file(project, tmp_path):
    settings = project(a=({}, [ALPACA]), b=({"formatting": "sharegpt"}, [chat("q", "a")]))
    flags = "--dataset-info", "data", "--dataset", "b, ", "--dataset", "a", "--tokenizer", "demo"
    assert invoke("convert", *flags, "--output", "one", cwd=tmp_path).exit_code == 0
    settings["dataset_info"].unlink()
    invoke("convert", "--recipe", "one/manifest.json", "--output", "two", cwd=tmp_path)
    assert tree(tmp_path / "one") == tree(tmp_path / "two")
    recipe = json.loads((tmp_path / "one/manifest.json").read_bytes())["recipe"]
    assert [source["path"] for source in recipe["sources"]] == ["data/b.jsonl", "data/a.jsonl"]


def test_a_hub_entry_gives_one_split_to_train_on(converted, project, tmp_path):
    hub = tmp_path / "repository"
    (hub / "part").mkdir(parents=True)
    for split, answer in (("train", "no"), ("validation", "done")):
        write_jsonl(hub / f"part/{split}.jsonl", [ALPACA | {"output": answer}])
    write_jsonl(hub / "validation.jsonl", [ALPACA | {"output": "no"}])
    entry = {"hf_hub_url": str(hub), "ms_hub_url": "x", "split": "validation", "folder": "part"}
    assert converted(None, **project(one=(entry, []))).rows == converted([ALPACA]).rows


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ({"ms_hub_url": "a/b"}, "ms_hub_url cannot be read"),
        ({"script_url": "a"}, "script_url cannot be read"),
        ({"cloud_file_name": "s3://a"}, "cloud_file_name cannot be read"),
        ({"file_name": None}, "neither file_name"),
        ({"split": "test"}, "no split 'test'"),
        ({"formatting": "chatml"}, "chatml"),
        ({"ranking": True}, "lack chosen and rejected"),
        ({"columns": {"prompt": "instruction", "query": "input"}}, "lack response"),
        ({"formatting": "sharegpt", "columns": {"messages": "m", "audios": "a"}}, "has audios"),
    ],
)
def test_an_entry_that_cannot_be_served_is_refused_by_name(converted, project, entry, problem):
    with pytest.raises(MindshardError, match=f"dataset 'odd': .*{problem}"):
        converted(None, **project(fine=({}, [ALPACA]), odd=(entry, [ALPACA])))


def test_mistakes_are_named(converted, project):
    settings = project(alpaca=({"colums": {}}, [ALPACA]))
    assert "'colums' means nothing" in converted(None, **settings).manifest.warnings[0]
    for changed, problem in [
        ({"dataset": "alpaka"}, "Did you mean 'alpaca'"),
        ({"dataset": None}, "Pass both"),
        ({"target": "paired"}, "'alpaca': holds no pairs"),
    ]:
        with pytest.raises(MindshardError, match=problem):
            converted(None, **settings | changed)
    with pytest.raises(MindshardError, match="name no INPUT"):
        converted([ALPACA], **settings)


@pytest.mark.parametrize(
    ("name", "target", "records"),
    [("identity", "aligned", 91), ("wiki_demo", "aligned", 30), ("dpo_zh_demo", "paired", 300)],
)
def test_llama_factorys_own_file(assets, tmp_path, name, target, records):
    info = assets / "corpora/llama_factory/dataset_info.json"
    settings = {"tokenizer": assets / "tokenizers/baichuan2", "target": target, "seq_length": 2048}
    counts = convert(dataset_info=info, dataset=name, output=tmp_path / "out", **settings).counts
    assert (counts.read, counts.kept) == (records, records)
