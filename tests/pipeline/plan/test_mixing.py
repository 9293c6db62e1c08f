"""`mix_by`, `max_repeats`, and what is said about a mix. Shares are counted in the stored rows."""

import re
from collections import Counter

import numpy as np
import pytest

from converters import MindshardError
from converters.preview import excerpts
from converters.preview.dry_run import dry_run
from converters.readers import open_shards
from tests.support import chat, invoke, tree, write_jsonl

SHORT = [chat(f"{n}" + "a" * (20 + n % 9), "a" * (1 + n % 3)) for n in range(300)]
LONG = [chat(f"{n}", "b" * (10 + n % 70), "b", "b" * 9) for n in range(80)]
TEXTS = [{"text": f"{n}" + "c" * (5 + 7 * n)} for n in range(40)]


@pytest.fixture
def recipe(tmp_path):
    def make(*sources, key="weight", **settings):
        entries = [
            {"path": str(write_jsonl(tmp_path / f"{n}.jsonl", records)), "name": "abc"[n]}
            | ({key: value} if value else {})
            for n, (records, value) in enumerate(sources)
        ]
        return {"sources": entries, "tokenizer": "demo", "seq_length": 64} | settings

    return make


def run(converted, recipe, **settings):
    return converted(None, recipe=recipe, **{"seq_length": recipe["seq_length"]} | settings)


def stored_shares(result, unit):
    shards, amounts = open_shards(result.folder), np.zeros(len(result.manifest.inputs))
    first_target = 0 if result.manifest.conventions.labels_shifted else 1
    for number, start, length, file, _ in shards.samples.tolist():
        row = shards[number]
        if "chosen_labels" in row:
            kind = "attention_mask" if unit == "tokens" else "loss_mask"
            amounts[file] += row[f"chosen_{kind}"].sum() + row[f"rejected_{kind}"].sum()
        elif unit == "tokens":
            amounts[file] += length
        else:
            own = slice(max(start, first_target), start + length)
            amounts[file] += np.count_nonzero(row["labels"][own] != -100)
    return amounts / amounts.sum()


def uses(result):
    """Of each record that is one sample, by source."""
    table = open_shards(result.folder).samples
    counts = Counter(zip(table["file"].tolist(), table["record"].tolist(), strict=True))
    return [[n for (file, _), n in counts.items() if file == own] for own in range(2)]


def said(result, words):
    return [text for text in result.remarks if words in text]


@pytest.mark.parametrize("unit", ["tokens", "trained-tokens"])
@pytest.mark.parametrize(
    "settings",
    [
        {"seq_length": 40},
        {"target": "packed", "train": "each", "dedup": True, "validation": 0.1, "test": 9},
        {"target": "packed", "pack_split": True, "max_repeats": 2},
    ],
    ids=["cut", "held out", "capped"],
)
def test_weights_are_shares_of_the_stored_tokens(converted, recipe, unit, settings):
    mix = recipe((SHORT * 2, 5), (LONG, 3), (TEXTS, 2), mix_by=unit, **settings)
    result = run(converted, mix)
    assert stored_shares(result, unit) == pytest.approx([0.5, 0.3, 0.2], abs=0.01)
    assert not [text for text in result.manifest.warnings if "weight" in text]


@pytest.mark.parametrize("unit", ["tokens", "trained-tokens"])
def test_both_answers_of_a_pair_count(converted, recipe, unit):
    def pairs(chosen, rejected):
        return [{"prompt": f"{n}", "chosen": chosen, "rejected": rejected} for n in range(90)]

    sources = (pairs("a", "b" * 40), 1), (pairs("ab", "b"), 1)
    result = run(converted, recipe(*sources, target="paired", mix_by=unit))
    assert stored_shares(result, unit) == pytest.approx([0.5, 0.5], abs=0.01)


def test_the_total_stays_and_the_seed_alone_decides(converted, recipe):
    plain = run(converted, recipe((SHORT, None), (LONG, None))).manifest.splits["train"]
    mix = recipe((SHORT, 1), (LONG, 1), mix_by="trained-tokens")
    first, again, other = (run(converted, mix, seed=seed) for seed in (1, 1, 2))
    total = first.manifest.splits["train"].trained_tokens
    assert total == pytest.approx(plain.trained_tokens, rel=0.01)
    assert tree(first.folder) == tree(again.folder) and first.rows != other.rows
    assert all(max(own) - min(own) <= 1 for own in uses(first))


def test_the_other_sources_suit_one_long_document(converted, recipe):
    mix = recipe((SHORT, 7), ([{"text": "c" * 3000}], 3), mix_by="tokens", target="packed")
    assert stored_shares(run(converted, mix), "tokens") == pytest.approx([0.7, 0.3], abs=0.01)


@pytest.mark.parametrize(
    ("sources", "settings", "remedy"),
    [
        ([(SHORT[:3], 9), ([{"text": "c" * 900}], 1)], {"max_repeats": 1}, "too few or too long"),
        ([(SHORT, 7), (LONG, 3)], {"max_packs": 1}, "Leave out --max-packs"),
    ],
)
def test_a_share_that_is_missed_is_warned_of(converted, recipe, sources, settings, remedy):
    mix = recipe(*sources, mix_by="tokens", target="packed", **settings)
    with pytest.raises(MindshardError, match=f"but its weight asks for .*{remedy}"):
        run(converted, mix, strict=True)


@pytest.mark.parametrize(("most", "samples"), [(1, [20, 80]), (3, [60, 240]), (9, [76, 304])])
def test_max_repeats_makes_the_set_smaller(converted, recipe, most, samples):
    result = run(converted, recipe((SHORT, 1), (LONG, 4), max_repeats=most))
    assert [sum(own) for own in uses(result)] == samples
    assert max(uses(result)[1]) == min(most, 4) and len(uses(result)[1]) == 80
    smaller = said(result.manifest, f"b is used up, and the split has {sum(samples)} samples")
    assert len(smaller) == (most < 9)


@pytest.mark.parametrize("seed", range(4))
def test_no_weights_and_no_unit_pass_the_cap(converted, recipe, seed):
    random, most = np.random.RandomState(seed), 1 + seed % 2
    sources = (SHORT[:70], random.uniform(0.1, 1)), (LONG[:23], random.uniform(0.1, 1))
    unit = ["samples", "tokens", "trained-tokens"][seed % 3]
    result = run(converted, recipe(*sources, mix_by=unit, max_repeats=most))
    assert max(map(max, uses(result))) == most


def test_max_repeats_caps_num_samples(converted, recipe):
    mix = recipe((SHORT, 100), (LONG, 500), key="num_samples", max_repeats=2)
    result = run(converted, mix)
    assert uses(result) == [[1] * 100, [2] * 80] and said(result.manifest, "b is used up")
    assert not said(run(converted, mix, max_repeats=7).manifest, "used up")


def test_num_samples_says_that_it_leaves_a_held_out_source_whole(converted, recipe):
    mix = recipe((SHORT[:5], None), (LONG[:6], None), seq_length=128)
    mix["sources"][1]["into"] = "validation"
    manifest = run(converted, mix, num_samples=2, strict=True).manifest
    assert [split.samples for split in manifest.splits.values()] == [2, 6]
    assert said(manifest, "not applied to b,") and not said(manifest, "not applied to a,")


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--mix-by", "tokens"], "a `weight`"), (["--max-repeats", 1], "pass --dedup")],
)
def test_options_that_would_be_ignored_are_refused(tmp_path, flags, message):
    data = write_jsonl(tmp_path / "a.jsonl", SHORT[:2])
    result = invoke("convert", data, "--tokenizer", "demo", "--dry-run", *flags)
    assert result.exit_code == 2 and message in result.stderr


@pytest.mark.parametrize("unit", ["samples", "trained-tokens"])
def test_a_lopsided_mix_is_named_and_its_advice_works(converted, recipe, unit):
    mix = recipe((SHORT, 1), (LONG, 19), mix_by=unit, validation=20, seq_length=128)
    result = run(converted, mix, strict=True)
    (text,) = said(result.manifest, "but repeat b")
    share = result.manifest.splits["train"].sources[0]
    left_out = 1 - share.distinct / (300 - result.manifest.splits["validation"].sources[0].samples)
    assert int(re.search(r"leave out (\d+)% of .* of a,", text)[1]) == pytest.approx(
        100 * left_out, abs=3
    )
    assert dry_run(recipe=mix).remarks == result.manifest.remarks

    once = run(converted, mix, max_repeats=1)
    assert max(map(max, uses(once))) == 1 and not said(once.manifest, "but repeat")
    for source, weight in zip(mix["sources"], re.findall(r"(\d+) for", text), strict=True):
        source["weight"] = int(weight)
    natural = run(converted, mix)
    assert np.concatenate(uses(natural)).tolist() == [1] * 360
    assert not said(natural.manifest, "weights")


def test_a_validation_split_of_another_mix_is_named(converted, recipe):
    mix = recipe((SHORT, 1), (LONG, 3), validation=0.25, seq_length=128)
    manifest = run(converted, mix, strict=True).manifest
    (text,) = said(manifest, "far from the training mix")
    own = manifest.splits["validation"].sources[0].samples
    assert any(
        f"{name} has {held:.0%} of its samples, but {trained}% in train" in text
        for name, held, trained in (("a", own / 95, 25), ("b", 1 - own / 95, 75))
    )
    assert "replay" in text
    (text,) = said(run(converted, mix, target="seq2seq").manifest, "far from")
    assert "into: validation" in text
    (text,) = said(run(converted, mix, validation=1).manifest, "far from")
    assert "`into: validation` and any weight" in text  # one source has no loss to weigh
    like = recipe((SHORT, 15), (LONG, 4), validation=0.25)
    assert not run(converted, like).manifest.remarks
    apart = recipe((SHORT, 1), (LONG, 1))
    apart["sources"][1]["into"] = "validation"
    assert not run(converted, apart).manifest.remarks


@pytest.mark.parametrize(
    ("values", "settings", "count"),
    [
        ((1, 4), {"mix_by": "tokens", "max_repeats": 2}, 3),
        ((100, 900), {"key": "num_samples", "max_repeats": 3}, 2),
    ],
)
def test_a_dry_run_of_excerpts_estimates_the_same(
    converted, recipe, monkeypatch, values, settings, count
):
    monkeypatch.setattr(excerpts, "_RECORDS", 150)
    alike = [chat(f"{n:03}", "b" * (20 + n % 5)) for n in range(80)]
    mix = recipe((SHORT, values[0]), (alike, values[1]), validation=0.3, **settings)
    real, estimated = run(converted, mix).manifest.remarks, dry_run(recipe=mix).remarks
    assert len(real) == len(estimated) == count
    for text, estimate in zip(real, estimated, strict=True):
        assert estimate.startswith(f"Judging by the first records: {text[:18]}")
    for text, estimate in list(zip(real, estimated, strict=True))[:-1]:
        ours, theirs = (
            [float(n.replace(",", "")) for n in re.findall(r"\d[\d,]*(?:\.\d+)?", line)]
            for line in (estimate, text)
        )
        assert ours == pytest.approx(theirs, rel=0.15)
