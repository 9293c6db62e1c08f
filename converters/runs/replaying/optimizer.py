"""A job's update in PyTorch: clipping, schedule, its kind of Adam, and the type of its weights."""

import math
from collections.abc import Iterable
from typing import Any

from converters.core.errors import MindshardError
from converters.core.extras import needs_extra, needs_release
from converters.runs.replaying.job_steps import JobSteps
from converters.trainers.step.update import Update, WeightTypes

with needs_extra("torch", "Replaying a job"):
    import torch


class JobOptimizer(torch.optim.AdamW):
    """`step` clips, follows the schedule and updates. `grad_norm` is then the norm before that."""

    def __init__(self, model: torch.nn.Module, update: Update) -> None:
        if not (update.adam and update.schedule):
            raise MindshardError(" ".join(map(str, update.limits)))
        needs_release("torch", "2.4", "A job's optimizer")
        self._adam, self._schedule, self._max_norm = update.adam, update.schedule, update.max_norm
        self._rounded = rounded_weights(model, update.weight_types)
        trained = [weight for weight in model.parameters() if weight.requires_grad]
        if any(weight.dtype != torch.float32 for weight in trained):
            raise MindshardError("The weights must be float32: call model.float(), and autocast.")
        groups = [
            {"params": weights, "decays": is_matrix or self._adam.decays_vectors, "done": 0}
            for is_matrix in (True, False)
            if (weights := [weight for weight in trained if (weight.ndim > 1) == is_matrix])
        ]
        super().__init__(groups, betas=self._adam.betas, fused=True)
        self.grad_norm = math.nan
        round_weights(self._rounded)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        weights = [weight for group in self.param_groups for weight in group["params"]]
        self.grad_norm = gradient_norm(weights)
        if self._max_norm is not None and self.grad_norm > self._max_norm:
            scale_gradients(weights, self._max_norm / (self.grad_norm + 1e-6))
        for group in self.param_groups:
            group.update(self._settings(group["done"], group["decays"]), done=group["done"] + 1)
        super().step()
        round_weights(self._rounded)

    def _settings(self, done: int, decays: bool) -> dict[str, Any]:
        """PyTorch always corrects the bias. These undo as much of that as the job leaves out."""
        adam = self._adam
        first, second = (1 - beta ** (done + 1) for beta in adam.betas)
        factor = first / math.sqrt(second) if adam.bias_correction == "none" else 1
        return {
            "lr": self._schedule(done) * factor,
            "eps": adam.eps / (1 if adam.bias_correction == "both" else math.sqrt(second)),
            "weight_decay": adam.weight_decay / factor if decays else 0.0,
        }


def make_optimizer(model: torch.nn.Module, job: JobSteps) -> JobOptimizer:
    """The optimiser of a job from `read_job`. It takes no scheduler, and no clipping of yours.

    The model's weights stay float32. If the job keeps its own in a shorter type, they are rounded
    to that now and after each step.
    """
    return JobOptimizer(model, job.update)


def local_part(tensor: torch.Tensor) -> torch.Tensor:
    """Under FSDP, a process holds one part of each weight and of its gradient."""
    part: torch.Tensor = tensor.to_local() if hasattr(tensor, "to_local") else tensor
    return part


def gradient_norm(weights: Iterable[torch.Tensor]) -> float:
    gradients = [weight.grad for weight in weights if weight.grad is not None]
    # Row by row: on a CPU, the norm of a whole embedding can be off by several percent.
    rows = (torch.linalg.vector_norm(local_part(gradient), dim=-1) for gradient in gradients)
    squares = torch.stack([norms.square().sum() for norms in rows]).sum()
    if hasattr(gradients[0], "to_local"):
        torch.distributed.all_reduce(squares)
    return math.sqrt(squares.item())


def scale_gradients(weights: Iterable[torch.Tensor], factor: float) -> None:
    for weight in weights:
        if weight.grad is not None:
            local_part(weight.grad).mul_(factor)


def rounded_weights(
    model: torch.nn.Module, types: WeightTypes
) -> list[tuple[torch.Tensor, torch.dtype]]:
    """Those that the job keeps in another type than float32."""
    found: dict[torch.Tensor, torch.dtype] = {}
    for module in model.modules():
        for weight in module.parameters(recurse=False):
            name = types.norms if "norm" in type(module).__name__.lower() else types.others
            name = types.others if weight.ndim > 1 else name
            name = types.embedding if isinstance(module, torch.nn.Embedding) else name
            found.setdefault(weight, getattr(torch, name))
    return [(weight, dtype) for weight, dtype in found.items() if dtype != torch.float32]


@torch.no_grad()
def round_weights(weights: list[tuple[torch.Tensor, torch.dtype]]) -> None:
    for weight, dtype in weights:
        part = local_part(weight)
        part.copy_(part.to(dtype))
