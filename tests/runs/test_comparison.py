"""The verdict, its caveats and its page. tests/integration/runs/ plants causes in real runs."""

import re

import numpy as np
import pytest

from tests import run_logs
from tests.run_logs import as_lines, compared, curve, graph, plain, raised, saved, trainer_state
from tests.support import invoke

RUN = curve()
HEADING = {
    **dict.fromkeys(("mindshard_version", "set", "train_config", "model"), ""),
    **dict.fromkeys(("mindshard_replay", "ranks", "micro_batches", "batch_size"), 1),
    **dict.fromkeys(("steps_per_epoch", "total_steps"), 1000),
    "trainer": "graph",
    "averaging": "token",
    "frozen": False,
    "layers": None,
    "dtype": "float32",
    "loss_name": "loss",
    "limits": [],
}


def replay(run, mistakes=(), **heading):
    lines = [HEADING | {"planned_steps": len(run)} | heading]
    for cause, early in mistakes:
        figures = run_logs.numbered(early[:4])
        steps = [dict(zip(("step", "loss", "grad_norm", "lr"), s, strict=False)) for s in figures]
        lines.append({"mistake": cause, "text": f"errs in {cause}", "early_steps": steps})
    return as_lines(lines) + plain(run)


def changed(column, steps, times=1.0, plus=0.0, run=RUN):
    run = run.copy()
    run[steps, column] = run[steps, column] * times + plus
    return run


@pytest.fixture
def compare(tmp_path):
    return lambda a, b, *more: compared(saved(tmp_path / "a", a), saved(tmp_path / "b", b), *more)


def failed(found):
    return [check["name"] for check in found["checks"] if check["holds"] is False]


SMALL, LATER = RUN * [0.1, 1, 1], slice(1, None)


@pytest.mark.parametrize(
    ("run", "change", "failures", "step"),
    [
        (RUN, (0, 0, 1.0049), [], None),
        (RUN, (0, 0, 1.0051), ["First loss"], 1),
        (SMALL, (0, 0, 1, 0.0049), [], None),
        (SMALL, (0, 0, 1, 0.0051), ["First loss"], 1),
        (RUN, (0, LATER, 1.0101), [], None),  # with step 1, the mean is just below 1%
        (RUN, (0, LATER, 1.0104), ["Mean loss"], 2),
        (SMALL, (0, LATER, 1, 0.0101), [], None),
        (SMALL, (0, LATER, 1, 0.0104), ["Mean loss"], 2),
        (RUN, (0, slice(19, None), 1.1), ["Mean loss"], 20),
        (RUN, (1, slice(None), 1.099), [], None),
        (RUN, (1, slice(None), 1.101), ["Gradient norm"], 1),
        (RUN, (1, 6, np.inf), ["NaN"], 7),
        (RUN, (2, slice(29, None), 1.01), ["Learning rate"], 30),
    ],
)
def test_the_thresholds(compare, run, change, failures, step):
    found = compare(plain(run), plain(changed(*change, run=run)))
    assert (failed(found), found["first_difference"], found["cause"]) == (failures, step, None)


def test_a_mean_can_fail_though_no_step_does(compare):
    run = np.array([[10, 1, 0], [10, 1, 0], [0.1, 1, 0], [10, 1, 0]])
    found = compare(plain(run), plain(changed(0, slice(None), plus=[0, 0.09, 0.009, 0], run=run)))
    assert (failed(found), found["first_difference"]) == (["Mean loss"], 3)
    assert "no single step" in found["difference"]


def test_a_spike_within_the_means_is_told(compare):
    found = compare(plain(RUN), plain(changed(0, 24, 1.2)))
    assert found["agree"]
    assert "at 1 step: step 25" in found["warnings"][0]


def test_means_over_different_numbers_of_steps(compare):
    found = compare(trainer_state(RUN, 4), run_logs.megatron(changed(0, 13, 2), 6))
    assert (found["compared_steps"], found["first_difference"]) == (36, 24)
    assert "steps 13 to 24" in found["difference"]
    assert [log["uncompared_steps"] for log in found["logs"]] == [4, 0]


def test_an_older_trainer_logs_the_next_steps_rate(compare):
    older = RUN.copy()
    older[:, 2] = np.append(RUN[1:, 2], 0)
    found = compare(graph(RUN), trainer_state(older))
    assert found["agree"]
    assert "the next step's" in found["remarks"][0]
    assert failed(compare(graph(RUN), graph(older))) == ["Learning rate"]


@pytest.mark.parametrize(
    "logs",
    [(plain(RUN[:5]), plain(RUN, 10)), (graph(RUN, 2), trainer_state(RUN, 10))],
    ids=["apart", "a mean of steps that the other skips"],
)
def test_no_step_in_common(tmp_path, logs):
    result = invoke("compare-logs", saved(tmp_path / "a", logs[0]), saved(tmp_path / "b", logs[1]))
    assert result.exit_code == 2
    assert "no step in common" in result.stderr


def test_all_that_was_not_compared_is_said(tmp_path):
    limits = [{"code": "x", "text": "Assumed: something."}]
    stopped = saved(tmp_path / "a", replay(RUN[:10], planned_steps=20, limits=limits))
    log = saved(tmp_path / "b", re.sub(r"lr: \S+ ", "", graph(RUN, overflows=[33])))
    result = invoke("compare-logs", stopped, log)
    assert result.exit_code == 0
    assert "agree over 10 compared steps, with 5 warnings" in result.stdout
    assert "30 only here" in result.stdout
    for words in ("10 of its 20 steps", "Assumed: something.", "steps 11 to 40", "step 33"):
        assert words in result.stderr
    assert "The learning rate was not compared" in result.stderr


def test_lm_loss_is_compared_where_the_other_side_has_no_extra_loss(compare):
    both = re.sub(r"loss: (\S+)", r"loss: 9.0, lm_loss: \1", graph(RUN))
    assert compare(both, replay(RUN, loss_name="lm_loss"))["agree"]
    assert compare(both, run_logs.pynative(RUN))["agree"]
    assert not compare(both, replay(RUN))["agree"]
    assert "has no lm_loss" in compare(graph(RUN), replay(RUN, loss_name="lm_loss"))["warnings"][0]


def test_two_causes_that_fit_equally_give_none(compare):
    wrong, near = raised(RUN, 0.3), raised(RUN, 0.3001)
    assert compare(replay(RUN, [("shift", wrong)]), graph(wrong))["cause"] == "shift"
    found = compare(replay(RUN, [("shift", wrong), ("averaging", near)]), graph(wrong))
    assert found["cause"] == "unknown"
    assert "errs in shift" in found["explanation"] and "errs in averaging" in found["explanation"]


def test_a_gross_mistake_may_be_noisier_than_a_small_one(compare):
    def cause(size):
        return compare(replay(RUN, [("shift", raised(RUN, size))]), graph(raised(RUN, size + 0.04)))

    assert (cause(8)["cause"], cause(0.5)["cause"]) == ("shift", "unknown")


def test_a_mistake_within_the_thresholds_is_no_cause_but_is_told(compare):
    wrong = RUN * [1.003, 1.01, 1]
    found = compare(replay(RUN, [("averaging", wrong)]), graph(wrong))
    assert (found["agree"], found["cause"]) == (True, None)
    assert "follows a run that errs in averaging" in found["warnings"][0]


def test_a_lag_of_bfloat16_is_not_blamed_on_the_optimiser(compare):
    """With these small rates, a weaker update and a forward pass in 16 bits look alike."""
    weaker, noise = changed(0, slice(2, None), plus=0.1), np.array([1.001, 1.002, 1])
    mistakes = [("optimizer", weaker), ("shift", raised(RUN, 5))]
    assert compare(replay(RUN, mistakes), graph(weaker))["cause"] == "optimizer"
    found = compare(replay(RUN, mistakes), graph(weaker * noise))
    assert (found["cause"], "--dtype" in found["remedy"]) == ("unknown", True)
    in_bfloat16 = replay(RUN, mistakes, dtype="bfloat16")
    assert compare(in_bfloat16, graph(weaker * noise))["cause"] == "optimizer"
    assert compare(replay(RUN, mistakes), graph(raised(weaker, 5) * noise))["cause"] == "shift"


def test_a_rate_that_lags_after_an_overflow_is_not_blamed_on_the_schedule(compare):
    lagging = RUN.copy()
    lagging[10:, 2] = RUN[9:-1, 2]
    assert compare(replay(RUN), graph(lagging))["cause"] == "schedule"
    found = compare(replay(RUN), graph(lagging, overflows=[10]))
    assert (found["cause"], "step 10" in found["explanation"]) == ("unknown", True)


def test_rates_that_differ_from_the_first_line_rule_out_no_other_cause(compare):
    doubled = RUN * [1, 1, 2]
    assert "No earlier line" in compare(replay(RUN), graph(doubled, 2))["explanation"]
    doubled[:6] = RUN[:6]
    assert "No earlier line" not in compare(replay(RUN), graph(doubled, 2))["explanation"]


def test_long_means_ask_for_more_steps_of_each_mistake(compare):
    found = compare(replay(RUN, [("shift", RUN + 1)]), trainer_state(raised(RUN, 1), 10))
    assert (found["cause"], "--mistake-steps 30" in found["remedy"]) == ("unknown", True)


def test_order_is_inferred_from_other_batches_and_from_nothing_else(compare):
    def causes(make):
        return [compare(replay(RUN), graph(make(seed)))["cause"] for seed in range(1, 21)]

    def noisy(seed):
        return RUN + np.random.default_rng(seed).normal(0, [0.1, 0.3, 0], RUN.shape)

    assert causes(lambda seed: curve(seed=seed)).count("order") >= 18
    assert {*causes(lambda seed: raised(curve(seed=seed), 0.3)), *causes(noisy)} == {"unknown"}


def test_another_order_from_the_second_epoch(compare):
    run = curve(80)
    found = compare(replay(run, steps_per_epoch=50), graph([*run[:50], *curve(80, 1)[50:]]))
    assert (found["first_difference"], found["cause"]) == (51, "order")


def test_the_page_is_small_and_keeps_a_spike(tmp_path):
    run, page = curve(12_000), tmp_path / "new/page.html"
    spiked = changed(0, 3_456, plus=50, run=changed(0, 7_999, np.nan, run=run))
    logs = saved(tmp_path / "<script>.log", plain(run)), saved(tmp_path / "b", plain(spiked))
    compared(*logs, "--output", page)
    text = page.read_text()
    assert len(text) < 150_000
    assert "&lt;script&gt;.log" in text and "first at step 3,457" in text
    assert not re.search("<script|http:|https:|src=|href=|url\\(", text)
    assert text.count("<svg") == 4 and '<path class="nan" d="M667 0V200"' in text
    points = re.findall(r"([\d.]+),([\d.]+)", re.search(r'path class="other" d="(.*?)"', text)[1])
    x, y = min(np.array(points, float).tolist(), key=lambda point: point[1])
    assert x == pytest.approx(1000 * 3_457 / 12_000, abs=0.1) and y < 10


@pytest.mark.parametrize("loss", ["2.0", "0", "NaN"])
def test_a_page_of_one_step_replaces_only_such_a_page(tmp_path, loss):
    log, page = saved(tmp_path / "a", f'{{"step": 1, "loss": {loss}}}'), tmp_path / "page.html"
    for _ in range(2):
        compared(log, log, "--output", page)
    assert page.read_text().count("<svg") == 2
    mine = saved(tmp_path / "mine.html", "<p>mine")
    assert invoke("compare-logs", log, log, "--output", mine).exit_code == 2
    assert mine.read_text() == "<p>mine"
