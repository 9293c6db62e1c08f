"""The plan alone, from reports made up by hand."""

import copy

import numpy as np

from converters.core.notices import Notice
from converters.layouts.registry import LAYOUTS
from converters.layouts.rows import RowSettings
from converters.pipeline.encode.groups import IDENTITY
from converters.pipeline.encode.report import ChunkReject, ChunkReport, sample_entry
from converters.pipeline.plan.planner import PlanSettings, make_plan
from converters.pipeline.plan.samples import InputPlace, SampleCollector
from converters.pipeline.plan.selection import SelectionSettings


def report(items, rejects=()):
    """An item is the text of its group, and the length of each of its samples."""
    entries = [(n, k, length) for n, item in enumerate(items) for k, length in enumerate(item[1:])]
    table = np.zeros(len(entries), sample_entry(1))
    table["record"], order, table["lengths"][:, 0] = zip(*entries, strict=True)
    table["starts_item"], table["trained"] = np.array(order) == 0, 1
    identities = np.array([(items[n][0], str(k)) for n, k, _ in entries], IDENTITY)
    records = len(items) + sum(reject.is_whole_item for reject in rejects)
    content = table.tobytes(), list(rejects)
    return ChunkReport(records, 1, *content, identities=identities.tobytes(), seen_ids=b"\0")


def collected(*reports):
    collector = SampleCollector([InputPlace("a.jsonl", 0, "train")], 8)
    rejects = [entry for chunk in reports for entry in collector.add(0, chunk)]
    return collector.finish(), rejects


def planned(samples, layout="aligned", rows=None, **selection):
    rows = RowSettings(**{"seq_length": 9} | (rows or {}))
    return make_plan(
        samples, PlanSettings(SelectionSettings(**selection), LAYOUTS[layout], rows, ["a"])
    )


def test_rows_counts_and_rejects():
    first = report(
        [("x", 4), ("y", 10)], [ChunkReject(2, 7, Notice("filtered", "remark", "", ""), "why")]
    )
    samples, rejects = collected(first, report([("x", 4), ("z", 2)]))
    plan = planned(samples, dedup=True)
    rejects += plan.rejects()
    assert [(r.record, r.line, r.reason) for r in rejects] == [
        (3, 7, "filtered"),
        (4, None, "duplicate"),
    ]
    counts, train = plan.counts, plan.statistics("train", [])
    assert (counts.read, counts.kept, counts.dropped) == (5, 3, {"duplicate": 1, "filtered": 1})
    assert (train.rows, train.positions, train.tokens, train.trained_tokens) == (3, 30, 16, 3)
    assert plan.sample_table("train")[["row", "length", "record"]].tolist() == [
        (0, 4, 1),
        (1, 10, 2),
        (2, 2, 5),
    ]


def test_planning_changes_nothing_and_gives_the_same_again():
    samples, _ = collected(report([(str(n % 7), 2 + n % 7) for n in range(20)]))
    before = copy.deepcopy(samples)
    first, second = (planned(samples, "packed", dedup=True, test=2) for _ in range(2))
    assert first.counts == second.counts and first.counts.dropped == {"duplicate": 13}
    assert first.sample_table("train").tolist() == second.sample_table("train").tolist()
    assert samples.totals == before.totals and samples.split.tolist() == before.split.tolist()


def test_the_samples_of_one_item_share_a_split():
    samples, _ = collected(report([(str(n), *[3] * (1 + n % 3)) for n in range(30)]))
    for seed in range(10):
        plan = planned(samples, validation=0.3, test=7, seed=seed)
        records = [set(plan.sample_table(split)["record"].tolist()) for split in plan.splits]
        assert sorted(n for own in records for n in own) == list(range(1, 31))
        assert (plan.counts.kept, sum(len(rows) for rows in plan.splits.values())) == (30, 60)


def test_an_item_is_kept_while_any_of_its_samples_is():
    samples, _ = collected(report([("x", 10), ("y", 10, 10, 10), ("z", 10, 10)]))
    plan = planned(samples, "packed", {"pack_split": True, "max_packs": 2})
    counts = plan.counts
    assert (counts.read, counts.kept, counts.dropped) == (3, 2, {"over_cap": 1})
    assert counts.notes == {"samples_dropped": 2}
    assert sorted(r.record for r in plan.rejects()) == [2, 2, 3]
