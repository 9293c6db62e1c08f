"""`--split-by content`."""

import hashlib
import json
import random

import pytest

from converters import MindshardError
from converters.readers import open_shards
from tests.support import chat


def split_of_each(result):
    return {
        record: split
        for split in result.manifest.splits
        for record in open_shards(result.folder, split).samples["record"].tolist()
    }


def test_a_split_by_content_depends_on_nothing_else(converted):
    records, rng = [chat(f"q{n}", "a") for n in range(2000)], random.Random(0)
    settings = {"split_by": "content", "validation": 0.1, "test": 0.05, "seq_length": 16}
    before = split_of_each(converted(records, **settings))
    counts = [list(before.values()).count(name) for name in ("validation", "test")]
    assert 160 < counts[0] < 240 and 70 < counts[1] < 130

    order = rng.sample(range(2000), 1500)
    # In another form and order, among new records.
    grown = [{"instruction": f"q{n}", "output": "a"} for n in order] + [
        chat(f"new{n}", "a") for n in range(900)
    ]
    after = split_of_each(converted(grown, dedup=True, shuffle=True, **settings))
    assert [after[place] for place in range(1, 1501)] == [before[n + 1] for n in order]

    alone = split_of_each(converted(records, **settings | {"test": None}))
    assert all((alone[n] == "validation") == (split == "validation") for n, split in before.items())
    assert split_of_each(converted(records, seed=1, **settings)) != before


def test_the_split_by_content_is_the_documented_one(converted):
    """Users rely on it from release to release, so it is worked out here from its definition."""

    def mixed(value):
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            value = (value ^ value >> shift) * factor % 2**64
        return value ^ value >> 31

    def place(question):
        said = [[["user", question, "", [], []], ["assistant", "a", "", [], []]], None]
        digest = hashlib.sha256(json.dumps(said, separators=(",", ":")).encode()).digest()
        return mixed(int.from_bytes(digest[:8], "little") ^ mixed(7 + 1)) / 2**64

    result = converted(
        [chat(f"q{n}", "a") for n in range(50)], split_by="content", test=0.5, seed=7
    )
    assert split_of_each(result) == {
        n + 1: "test" if place(f"q{n}") < 0.5 else "train" for n in range(50)
    }


@pytest.mark.parametrize("amounts", [{}, {"validation": 5}, {"validation": 0.5, "test": 0.5}])
def test_a_split_by_content_needs_ratios(converted, amounts):
    with pytest.raises(MindshardError, match="as a ratio"):
        converted([chat("q", "a")], split_by="content", **amounts)


def test_an_empty_split_is_a_warning(converted):
    manifest = converted([chat("q", "a")], split_by="content", validation=1e-9).manifest
    assert manifest.warnings == [
        "By its content, no sample fell into the validation split. Change the ratio."
    ]


def test_another_system_text_moves_the_split_as_the_summary_says(converted):
    records = [chat(f"q{n}", "a") for n in range(50)]
    old, new = (
        converted(records, split_by="content", validation=0.5, system=text, strict=True)
        for text in (None, "Be brief.")
    )
    assert split_of_each(old) != split_of_each(new)
    for result in (old, new):
        assert "stays only while --seed, --system" in " ".join(result.manifest.remarks)
