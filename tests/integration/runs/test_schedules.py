"""Each step's rate, against the schedule that MindFormers' trainer builds from the same YAML."""

import pytest

from converters.runs import read_job
from tests.jobs import converted_for, edited
from tools import mindformers_cpu
from tools.loss.updates import mindformers_rates

WARM = {"learning_rate": 1e-3, "warmup_ratio": 0.16}  # 5.76 of 36 steps
COSINE = WARM | {"type": "CosineWithWarmUpLR"}
RESTARTS = WARM | {"type": "CosineWithRestartsAndWarmUpLR"}
POLYNOMIAL = WARM | {"type": "PolynomialWithWarmUpLR"}
STABLE = WARM | {"type": "WarmUpStableDecayLR"}
SCHEDULES = [
    WARM | {"type": "ConstantWarmUpLR", "warmup_lr_init": 1e-4},
    WARM | {"type": "constant_with_warmup", "warmup_ratio": 0.0, "warmup_steps": 5},
    WARM | {"type": "LinearWithWarmUpLR", "lr_end": 1e-4},
    WARM | {"type": "linear", "total_steps": 20},
    COSINE | {"lr_end": 1e-4, "total_steps": -1},
    COSINE | {"type": "cosine", "num_cycles": 1.5, "total_steps": 30},
    COSINE | {"warmup_ratio": None, "warmup_steps": 3, "decay_steps": 20},
    COSINE | {"decay_ratio": 0.1, "decay_steps": 20, "lr_end": 1e-4},  # it ends in the warm-up
    COSINE | {"decay_steps": 0},
    RESTARTS | {"num_cycles": 2.3, "lr_end": 1e-4, "decay_ratio": 0.5},
    RESTARTS
    | {"type": "cosine_with_restarts", "total_steps": 20, "decay_steps": 30, "lr_end": 1e-4},
    POLYNOMIAL | {"type": "polynomial", "lr_end": 1e-4, "total_steps": 30},
    POLYNOMIAL | {"power": 2, "decay_steps": 20},
    STABLE | {"decay_start_ratio": 0.6},
    STABLE | {"decay_start_steps": 10, "total_steps": 30, "warmup_ratio": 0.0},  # it starts at NaN
]
RUNNERS = [
    {"batch_size": 5, "epochs": 7, "sink_size": 3},
    {"batch_size": 5, "epochs": 7, "sink_size": 9},
    {"batch_size": 5, "epochs": 7, "sink_size": -1},
    {"batch_size": 5, "epochs": 7, "sink_size": 3, "sink_mode": False},
    {},
]


@pytest.fixture(scope="module")
def usual(mindformers, tmp_path_factory):
    import mindspore

    mindformers_cpu.start(mindspore.PYNATIVE_MODE, use_legacy=True)
    return converted_for(tmp_path_factory.mktemp("usual"))


@pytest.mark.parametrize(
    "changes",
    [{"lr_schedule": schedule} for schedule in SCHEDULES]
    + [{"lr_schedule": COSINE, "runner_config": runner} for runner in RUNNERS],
    ids=str,
)
def test_every_step_has_mindformers_rate(usual, changes):
    folder, config = usual[0], edited(usual[1], changes)
    job = read_job(folder, config)
    ours = [job.learning_rate(step) for step in range(1, job.total_steps + 1)]
    assert ours == pytest.approx(mindformers_rates(config), abs=1e-9, nan_ok=True)
