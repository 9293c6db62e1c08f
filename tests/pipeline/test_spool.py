"""The spool alone, and an objective of several examples and sequences on its way through it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from converters.core.conversation import Conversation, Message
from converters.core.files.open_files import OpenFiles
from converters.core.notices import Notices
from converters.encoding.objectives import Objective
from converters.layouts.rows import Rows
from converters.layouts.token_limits import TokenLimits
from converters.pipeline import spool, stages
from converters.pipeline.encode.report import ChunkReport, sample_entry
from converters.pipeline.encode.task import EncodeTask
from converters.pipeline.request import build_request
from converters.sources.containers.chunks import Parsed
from converters.vision.cells import pack_images
from tests.support import DEMO, SAMPLE, chat


def write(path, samples, images=None):
    table = np.zeros(len(samples), sample_entry(1))
    table["lengths"][:, 0] = [len(sample) for sample in samples]
    table["image_bytes"] = [len(cell) for cell in images] if images else 0
    pairs = np.array([(token, -token) for sample in samples for token in sample], np.int32)
    report = ChunkReport(len(samples), 1, table.tobytes())

    def encode(write_pairs):
        write_pairs(pairs)
        return report, b"".join(images or [])

    spool.write_chunk(path, encode)
    return path


def read(paths, segments, bounds):
    builder = spool.SpoolBuilder()
    for path in paths:
        builder.add(path)
    rows = Rows(99, *np.array(segments).T, np.array(bounds))
    _, pairs, images = builder.finish().of_rows(rows).read(slice(0, len(rows)), OpenFiles())
    return pairs, images


def test_segments_come_back_in_any_order_from_any_chunk(tmp_path):
    paths = [
        write(tmp_path / "a", [[1, 2, 3], [4]]),
        write(tmp_path / "empty", []),
        write(tmp_path / "b", [[5, 6], [7, 8, 9]], [b"", b"image"]),
    ]
    pairs, images = read(paths, [(3, 1, 2), (0, 0, 3), (1, 0, 1), (0, 2, 1)], [0, 1, 3, 4])
    assert pairs.tolist() == [[token, -token] for token in (8, 9, 1, 2, 3, 4, 3)]
    assert images == [b"image", pack_images([]), pack_images([])]


def test_any_cut_or_flipped_byte_is_noticed(tmp_path):
    path = write(tmp_path / "a", [[1, 2]], [b"image"])
    content = path.read_bytes()
    assert spool.is_whole(path) and list(tmp_path.iterdir()) == [path]
    for place in range(len(content)):
        flipped = content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]
        for damaged in (content[:place], flipped):
            path.write_bytes(damaged)
            assert not spool.is_whole(path)


class BothWays(Objective):
    """For each exchange, an example of two sequences: as it is, and the other way round."""

    sequences = 2

    def openings(self, example):
        return []

    def examples(self, item, notes, render):
        texts = [message.content for message in item.messages]
        return [
            tuple(
                Conversation([Message("user", question), Message("assistant", answer)])
                for question, answer in (pair, pair[::-1])
            )
            for pair in zip(texts[::2], texts[1::2], strict=True)
        ]


@pytest.mark.parametrize("truncate", ["drop", "turns"])
def test_a_record_gives_several_examples_of_several_sequences(tmp_path, truncate):
    template = {"user": "{text}", "answer": "{text}{eos}"}
    settings = {"tokenizer": "demo", "template": template, "truncate": truncate, "dedup": True}
    recipe = build_request(SAMPLE, None, settings).recipe
    job = stages.encode_job(recipe, stages.model_files(recipe, Path()), Path(), [], Notices())
    job = replace(job, settings=replace(job.settings, objective=BothWays), limits=TokenLimits(9))
    long = "长" * 20
    records = [chat("a", "b", long, "c", "d", "ee"), chat(long, "a", "b", long), chat("f", "g")]
    with job.shared(tmp_path, has_workers=True) as shared:
        EncodeTask(shared, 0, tmp_path, Parsed(records), tmp_path / "chunk")()

    report = spool.read_report(tmp_path / "chunk")
    expected = [
        [[*DEMO.encode(first), *DEMO.encode(second), 2] for first, second in (pair, pair[::-1])]
        for pair in (("a", "b"), ("d", "ee"), ("f", "g"))
    ]
    lengths = [[len(sequence) for sequence in example] for example in expected]
    assert report.table["lengths"].tolist() == lengths
    assert report.table[["record", "starts_item"]].tolist() == [(0, True), (0, False), (2, True)]
    assert [(r.record, r.reason.code, r.is_whole_item) for r in report.rejects] == [
        (0, "too_long", False),
        (1, "too_long", True),
    ]
    first, second, third = np.frombuffer(report.identities, "S12,S4").tolist()
    assert first[0] == second[0] != third[0] and first != second
    segments = [(n, 0, sum(own)) for n, own in enumerate(lengths)]
    pairs, _ = read([tmp_path / "chunk"], segments, range(4))
    assert pairs[:, 0].tolist() == [t for example in expected for side in example for t in side]
