"""The same gradients through a job's update in MindFormers and through `make_optimizer`.

MindFormers builds the model from the YAML, so it also decides each weight's type and decay.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from converters.runs import make_optimizer, read_job
from tools.mindformers_cpu.training import TrainingStep, create_optimizer, one_cards_trainer

Arrays = list[NDArray[np.float32]]
TakeStep = Callable[[Arrays], tuple[float | None, float]]  # gives the norm and the rate

STEPS = 8
LLAMA = {
    "arch": {"type": "LlamaForCausalLM"},
    "model_config": {
        "type": "LlamaConfig",
        "seq_length": 96,
        "vocab_size": 16,
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_layers": 1,
        "num_heads": 2,
        "param_init_type": "float32",
        "qkv_has_bias": True,
    },
}


class Gaps(NamedTuple):
    """As shares: of the way that the weights moved, of the norm, and of the largest rate."""

    weights: float
    grad_norm: float
    lr: float


def mindformers_rates(job: Path) -> list[float]:
    """One for each step that the graph trainer would take."""
    import mindspore
    from mindformers.trainer.utils import check_runner_config

    trainer = one_cards_trainer(job)
    check_runner_config(trainer.config, trainer.train_dataset)
    create_optimizer(trainer, mindspore.nn.Dense(1, 1))
    runner, schedule = trainer.config.runner_config, trainer.optimizer.learning_rate
    steps = runner.epochs * (runner.sink_size if runner.sink_mode else trainer.config.data_size)
    return [schedule(mindspore.Tensor([n], mindspore.int32)).asnumpy().item() for n in range(steps)]


def graph_gaps(folder: Path, job: Path, their_job: Path | None = None) -> Gaps:
    """`their_job` gives MindFormers another YAML, to show that the check can fail."""
    trainer = one_cards_trainer(their_job or job)
    model = trainer.create_network()
    step = TrainingStep(trainer, _with_given_gradients(model))
    return _gaps(folder, job, model, lambda gradients: step(*gradients)[1:])


def pynative_gaps(folder: Path, job: Path, their_job: Path | None = None) -> Gaps:
    """That trainer's own models do not run on a CPU, and only the weights' shapes matter to it."""
    import mindspore

    from tools.mindformers_cpu.pynative import pynative_update

    model = mindspore.nn.SequentialCell(mindspore.nn.Dense(16, 8), mindspore.nn.LayerNorm([8]))
    step = pynative_update(their_job or job, model)

    def update(gradients: Arrays) -> tuple[float, float]:
        for weight, gradient in zip(model.trainable_params(), gradients, strict=True):
            weight.grad = mindspore.Tensor(gradient.copy())
        return step()

    return _gaps(folder, job, model, update)


def _with_given_gradients(model: Any) -> Any:
    """Its loss is each weight times an input, so the inputs are the gradients."""
    import mindspore

    class Network(mindspore.nn.Cell):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__(auto_prefix=False)
            self.model, self.weights = model, mindspore.ParameterTuple(model.trainable_params())

        def construct(self, *gradients: Any) -> Any:
            loss = 0
            for n in range(len(gradients)):
                loss = loss + (self.weights[n].astype(mindspore.float32) * gradients[n]).sum()
            return loss

    return Network()


def _gaps(folder: Path, job: Path, model: Any, update: TakeStep) -> Gaps:
    import mindspore

    rng, theirs, twin = np.random.default_rng(0), model.trainable_params(), torch.nn.Sequential()
    for weight in theirs:
        values = rng.normal(0, 0.5, weight.shape).astype(np.float32)
        weight.set_data(mindspore.Tensor(values).astype(weight.dtype))
        twin.append(_module_like(weight.name, values))
    ours, steps = list(twin.parameters()), read_job(folder, job)
    optimizer, start = make_optimizer(twin, steps), _joined(ours)

    norm_gaps, rates = [0.0], []
    for step in range(1, STEPS + 1):
        gradients = [_gradient(rng, weight.shape, step) for weight in theirs]
        norm, rate = update(gradients)
        for weight, gradient in zip(ours, gradients, strict=True):
            weight.grad = torch.tensor(gradient)
        optimizer.step()
        norm_gaps += [abs(optimizer.grad_norm / norm - 1)] if norm else []
        rates.append((rate, steps.learning_rate(step)))
    end = _joined([torch.tensor(weight.astype(mindspore.float32).asnumpy()) for weight in theirs])
    moved, apart = ((end - other).norm() for other in (start, _joined(ours)))
    their_rates, our_rates = np.array(rates, float).T
    rate_gap = np.abs(their_rates - our_rates).max() / their_rates.max()
    return Gaps(float(apart / moved), float(np.max(norm_gaps)), float(rate_gap))


def _module_like(name: str, values: NDArray[np.float32]) -> torch.nn.Module:
    """`make_optimizer` knows an embedding and a norm by their classes."""
    module: torch.nn.Module = torch.nn.Module()
    if "embedding" in name:
        module = torch.nn.Embedding(1, 1)
    elif "norm" in name:
        module = torch.nn.RMSNorm(1)
    module.weight = torch.nn.Parameter(torch.tensor(values))
    return module


def _gradient(rng: np.random.Generator, shape: tuple[int, ...], step: int) -> NDArray[np.float32]:
    """Exact in 16 bits. Some values are as small as epsilon, and every other step is clipped."""
    sizes = rng.choice([2.0**-24, 2.0**-16, 2.0 ** (-4 if step % 2 else -11)], shape)
    return np.asarray(rng.integers(-15, 16, shape) * sizes, np.float32)


def _joined(weights: list[Any]) -> torch.Tensor:
    return torch.cat([weight.detach().flatten() for weight in weights])
