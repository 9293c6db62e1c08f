"""Every form of log, and what happens to logs on their way, against the written figures."""

import gzip
import json
import lzma
import re

import numpy as np
import pytest

from converters import MindshardError
from converters.runs import compare_logs
from converters.runs.logs import blocks
from converters.runs.logs.reading import read_log
from tests import run_logs
from tests.run_logs import curve, graph, megatron, plain, pynative, saved
from tests.support import invoke

RUN = curve()
WRITERS = [
    *(graph, pynative, megatron, plain),
    *(run_logs.trainer_state, run_logs.llama_factory, run_logs.swift),
]


@pytest.fixture
def read(tmp_path):
    return lambda content: read_log(str(saved(tmp_path / "log", content)))


@pytest.fixture
def against_run(tmp_path):
    reference = saved(tmp_path / "reference", plain(RUN))
    return lambda content: compare_logs(reference, saved(tmp_path / "log", content))


def codes(log):
    return [notice.code for notice in log.notices]


@pytest.mark.parametrize("every", [1, 4])
@pytest.mark.parametrize("write", WRITERS)
def test_each_form_agrees_with_its_run(against_run, write, every):
    result = against_run(write(RUN, every))
    has_means = write not in (graph, pynative, plain)
    assert result.compared_steps == (40 if has_means else 40 // every)
    assert result.largest_loss_difference <= 5e-4
    has_norm = None if write is run_logs.llama_factory else True
    assert [check.holds for check in result.checks[1:]] == [True, has_norm, True, True]
    assert not any("releases" in remark for remark in result.remarks)
    assert len(result.warnings) == (not has_norm) + (every > 1) * (2 - has_means)


MISHAPS = {
    "gzip": lambda text: gzip.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": lambda text: text.encode("utf-16"),
    "colours": lambda text: re.sub(r"\d+\.\d+(?=,)", "\x1b[1;32m\\g<0>\x1b[0m", text),
    "web console": lambda text: text.replace(": ", ":\xa0"),
    "no last newline": str.rstrip,
}


@pytest.mark.parametrize("mishap", MISHAPS)
@pytest.mark.parametrize("write", WRITERS)
def test_how_a_log_is_saved_changes_nothing(read, write, mishap):
    expected = read(write(RUN))
    found = read(MISHAPS[mishap](write(RUN)))
    for column in ("steps", "spans", "loss", "grad_norm", "lr"):
        assert np.array_equal(getattr(found, column), getattr(expected, column))
    assert found.notices == []


@pytest.mark.parametrize("write", [graph, pynative, megatron, plain])
def test_other_output_between_the_lines(read, write):
    noise = b"\xff\xfe\x00\xd6\xd0 {'loss': 9}\n 12%|#   | 3/25 [00:01<00:09]\r[rank0]: "
    found = read(b"start\n" + b"".join(noise + line for line in write(RUN).encode().splitlines(1)))
    assert found.loss == pytest.approx(RUN[:, 0], abs=5e-4)
    assert found.notices == []


@pytest.mark.parametrize("write", [graph, megatron, plain, run_logs.trainer_state])
def test_a_log_of_several_blocks(read, write):
    run = curve(12_000)
    text = write(run)
    assert len(text) > blocks._BLOCK_BYTES
    found = read(text)
    assert found.steps.tolist() == [*range(1, 12_001)]
    assert found.grad_norm == pytest.approx(run[:, 1], abs=5e-4)


@pytest.mark.parametrize("after", ["", "\n", "restart"])
@pytest.mark.parametrize("write", WRITERS)
def test_a_cut_in_a_number_gives_no_wrong_figure(read, write, after):
    text = write(RUN[4:7])
    whole = read(text)
    numbers = re.finditer(r"(?:loss|norm|lr|rate|steps?)\W+[\d.Ee+-]+", text)
    within = [cut for number in numbers for cut in range(number.end() - 8, number.end() + 2)]
    for cut in within[len(within) // 2 :][:70]:
        found = read(text[:cut] + (text if after == "restart" else after))
        assert found.steps.tolist() == [1, 2, 3][: len(found.steps)]
        for column in ("loss", "grad_norm", "lr"):
            figures = zip(getattr(found, column), getattr(whole, column), strict=False)
            assert all(one in (right, -np.inf) for one, right in figures), text[:cut]


@pytest.mark.parametrize("write", [graph, pynative, plain, run_logs.trainer_state])
def test_a_cut_line_is_counted(read, write):
    text = write(RUN)
    found = read(text[: [*re.finditer(r'[ "]loss"?: +\d\.\d', text)][-1].end()])
    assert (len(found.steps), codes(found)) == (39, ["log_lines_broken"])


def test_a_compressed_log_that_is_cut_or_damaged(read):
    packed = gzip.compress(graph(curve(400)).encode())
    found = read(packed[: len(packed) // 2])
    assert 100 < len(found.steps) < 400
    assert "log_cut_short" in codes(found)
    with pytest.raises(MindshardError, match="is damaged"):
        read(packed[:-8] + b"\0" * 8)


def test_the_graph_trainers_other_lines(read):
    found = read(
        "{ Epoch:[  2/  2], step:[    1/   10], loss:[2.500/9.000], per_step_time: 5ms, "
        "overflow cond: False, loss_scale: unavailable, global_norm: None\n"
        "Epoch:[  2/  2], step:[    1/   10] local_loss: 7.0000\n"
        "{ Epoch:[  2/  2], step:[    2/   10], loss: 2.400000, lm_loss: 2.100000, mtp_loss: 0.3, "
        "lr: 1e-05, overflow cond: [ True], global_norm: [45.], train_throughput_per_npu: 1.1T\n"
        "{ Epoch:[  2/  2], step:[    3/   10], loss:   inf, lr: [1.e-05], global_norm: 3.5\n"
        "{ Epoch:[  2/  2], step:[    4/   10], loss: 0.000, global_norm: 3.5"
    )
    assert (found.steps.tolist(), found.overflows.tolist()) == ([11, 12, 13, 14], [12])
    np.testing.assert_equal(found.loss, [2.5, 2.4, np.nan, 0])
    assert found.lm_loss[1] == 2.1
    assert found.grad_norm.tolist() == [-np.inf, 45, 3.5, -np.inf]
    assert found.lr.tolist() == [-np.inf, 1e-5, 1e-5, -np.inf]
    assert found.notices == []


@pytest.mark.parametrize("write", WRITERS)
def test_nan_never_agrees(tmp_path, write):
    run = RUN.copy()
    run[16, 0] = np.nan
    log = saved(tmp_path / "log", write(run))
    for other in (log, saved(tmp_path / "short", plain(RUN[:5]))):
        assert compare_logs(log, other).first_difference == 17


def test_megatrons_skipped_steps_have_no_loss(read):
    skipped = (
        "iteration 1/ 40 | learning rate: 0.0E+00 | loss scale: 8388608.0 | "
        "number of skipped iterations:   1 | number of nan iterations:   0 |\n"
    )
    found = read(skipped + megatron(RUN).split("\n", 1)[1])
    assert (found.steps[0], found.spans[0], found.overflows.tolist()) == (2, 1, [1])


def test_ranks_and_stages_in_one_file(read):
    last, first = graph(RUN).splitlines(True), graph(RUN * [0, 1, 1]).splitlines(True)
    found = read("".join(a + a + b + b for a, b in zip(last, first, strict=True)))
    assert found.loss == pytest.approx(RUN[:, 0], abs=5e-4)
    assert codes(found) == ["log_other_stages"]
    with pytest.raises(MindshardError, match="Pass the log of the last rank"):
        read("".join(first))


def test_after_a_restart_the_last_line_counts(read):
    resumed = "".join(graph(run_logs.raised(RUN, 1)).splitlines(True)[40:])
    found = read(graph(RUN[:30]) + resumed)
    assert found.loss == pytest.approx(RUN[:, 0] + (np.arange(40) >= 20), abs=5e-4)
    assert "at 10 steps from step 21" in str(*found.notices)


def test_a_shorter_second_run_is_not_continued_by_the_first(read):
    found = read(plain(RUN + 1) + plain(RUN[:10]))
    assert found.loss.tolist() == RUN[:10, 0].tolist()
    assert codes(found) == ["log_repeats_steps", "log_steps_abandoned"]


@pytest.mark.parametrize("every", [1, 4])
@pytest.mark.parametrize("lost", [[0], [0, 1, 2], [4], [4, 5], [8]], ids=str)
def test_a_mean_does_not_stretch_over_lost_lines(against_run, lost, every):
    lines = run_logs.swift(RUN, every).splitlines(True)[:10]
    result = against_run("".join(line for n, line in enumerate(lines) if n not in lost))
    assert result.compared_steps == every * (10 - len(lost))
    assert result.largest_loss_difference < 1e-7


def test_a_first_step_that_is_logged_by_itself(against_run):
    first, later = (run_logs.swift(RUN, every).splitlines(True) for every in (1, 10))
    second = json.dumps(json.loads(later[0]) | {"loss": RUN[1:10, 0].mean()})
    result = against_run(f"{first[0]}{second}\n{later[1]}")
    assert (result.compared_steps, result.checks[0].holds) == (20, True)
    assert result.largest_loss_difference < 1e-7


def test_a_loop_that_counts_from_zero(read):
    found = read('{"step": 0, "loss": 2.0}\n{"step": 1, "loss": null}\n{"step": 2, "loss": "x"}')
    assert found.steps.tolist() == [1, 2]
    assert np.isnan(found.loss[1])
    assert codes(found) == ["log_lines_broken", "log_counts_from_0"]


def test_json_that_was_saved_again(read):
    state = json.loads(run_logs.trainer_state(RUN, 4))
    reordered = dict(reversed(state.items()))
    for text in (
        json.dumps(state),
        json.dumps(reordered, indent=1),
        json.dumps(state["log_history"]),
    ):
        assert read(text).spans.tolist() == [4] * 10
    assert read(f"[{','.join(plain(RUN, 4).splitlines())}]").spans.tolist() == [1] * 10


def test_a_second_writers_lines_are_named(read):
    assert codes(read(graph(RUN) + megatron(RUN[:3]))) == ["log_has_two_writers"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "has no training step"),
        (bytes(range(256)) * 9, "has no training step"),
        ("{'loss': 1.2, 'epoch': 0.1}\n", "trainer_state.json"),
        ('{"step": 3, "eval_loss": 1.0}\n{"step": [], "loss": {}}', "has no training step"),
        ('{"mindshard_replay": 99}', "a later release"),
        ('{"mindshard_replay": 1}', "is not as replay wrote it"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_file_with_no_steps_is_bad_input(tmp_path, content, words):
    logs = saved(tmp_path / "good", plain(RUN)), saved(tmp_path / "bad", content)
    result = invoke("compare-logs", *logs)
    assert result.exit_code == 2
    assert result.stderr.startswith(f"Error: {logs[1]}: ")
    assert words in result.stderr
