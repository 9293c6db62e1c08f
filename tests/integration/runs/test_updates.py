"""The same gradients through MindFormers' clipping, decay groups and optimisers, and ours.

`make compat` does so for the optimisers that MindFormers 2.1 lacks.
"""

import pytest

from tests.jobs import LEGACY, PYNATIVE, converted_for, edited
from tools import mindformers_cpu
from tools.loss.updates import LLAMA, graph_gaps, pynative_gaps

COSINE = {"type": "CosineWithWarmUpLR", "learning_rate": 1e-2, "warmup_ratio": 0.08}
TYPES = "model.model_config."


pytestmark = [pytest.mark.long, pytest.mark.usefixtures("mindformers")]


@pytest.fixture
def compiled():
    import mindspore

    mindformers_cpu.start(mindspore.GRAPH_MODE, use_legacy=True)
    yield
    mindspore.set_context(mode=mindspore.PYNATIVE_MODE)


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    folder, config = converted_for(tmp_path_factory.mktemp("graph"), LEGACY)
    return folder, edited(config, {"model": LLAMA, "lr_schedule": COSINE})


@pytest.fixture(scope="module")
def pynative(mindformers, tmp_path_factory):
    import mindspore

    mindformers_cpu.start(mindspore.PYNATIVE_MODE, use_legacy=True)
    folder, config = converted_for(tmp_path_factory.mktemp("pynative"), PYNATIVE)
    model = {"model.model_type": "qwen3", "model.architectures": "Qwen3ForCausalLM"}
    return folder, edited(config, model | {"lr_scheduler": COSINE})


def assert_close(gaps, weights=1e-4):
    assert gaps.weights <= weights and gaps.grad_norm <= 1e-5 and gaps.lr <= 1e-6, gaps


@pytest.mark.parametrize(
    "changes",
    [
        {"optimizer": {"type": "AdamW"}, "runner_wrapper": {"type": "MFTrainOneStepCell"}},
        {"optimizer": {"type": "AdamWeightDecay", "weight_decay": 0.1}, "runner_wrapper": None},
    ],
    ids=["AdamW", "AdamWeightDecay"],
)
def test_the_graph_trainer(compiled, graph, changes):
    assert_close(graph_gaps(graph[0], edited(graph[1], changes)))


def test_weights_in_float16_lose_small_updates(compiled, graph):
    """A CPU cannot assign to weights in bfloat16, so that type is not judged."""
    changes = {"lr_schedule.learning_rate": 1e-4, "runner_wrapper.max_grad_norm": 0.5}
    folder, slow = graph[0], edited(graph[1], changes)
    types = {TYPES + "param_init_type": "float16", TYPES + "embedding_init_type": "float32"}
    short = edited(slow, types)
    assert_close(graph_gaps(folder, short), weights=1e-2)
    assert graph_gaps(folder, slow, their_job=short).weights > 0.1


@pytest.mark.parametrize(
    "changes",
    [
        {"optimizer": {}, "lr_scheduler.total_steps": 5},
        {"optimizer": {"betas": [0.8, 0.99], "eps": 1e-6}, "training.max_norm": 0.5},
        {"training.max_norm": 0.0},
    ],
    ids=["defaults", "given", "no gradient is left"],
)
def test_the_pynative_trainer(pynative, changes):
    assert_close(pynative_gaps(pynative[0], edited(pynative[1], changes)))


@pytest.mark.parametrize(
    "mistake",
    [{"optimizer.eps": 1e-6}, {"optimizer.weight_decay": 0.0}, {"training.max_norm": 100.0}],
    ids=str,
)
def test_the_check_can_fail(pynative, mistake):
    assert pynative_gaps(*pynative, edited(pynative[1], mistake)).weights > 1e-2
