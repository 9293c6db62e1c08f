"""Where a replay runs: on one device or, under torchrun, sharded over several with FSDP."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from converters.core.errors import MindshardError
from converters.core.extras import needs_release
from converters.runs.replaying.models import decoder_layers


@dataclass(frozen=True)
class Process:
    device: torch.device
    rank: int = 0
    world_size: int = 1

    def place(self, model: torch.nn.Module) -> None:
        if self.world_size == 1:
            model.to(self.device)
            return
        needs_release("torch", "2.6", "A replay in several processes")
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import fully_shard

        mesh = init_device_mesh(self.device.type, (self.world_size,))
        for module in (*decoder_layers(model), model):
            fully_shard(module, mesh=mesh)

    def sum(self, values: torch.Tensor) -> torch.Tensor:
        if self.world_size > 1:
            distributed.all_reduce(values)
        return values


@contextmanager
def this_process(device_name: str | None) -> Iterator[Process]:
    try:
        device = torch.device(device_name or ("cuda" if torch.cuda.is_available() else "cpu"))
        if device.type == "cuda":
            index = int(os.environ.get("LOCAL_RANK", 0)) if device.index is None else device.index
            torch.cuda.set_device(device := torch.device("cuda", index))
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, AttributeError, ImportError) as error:
        problem = str(error).partition("\n")[0]
        raise MindshardError(f"--device {device_name}: cannot be used: {problem}") from error
    has_group = distributed.is_available() and distributed.is_initialized()
    if not has_group and int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Process(device)
        return
    if not has_group:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Process(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        if not has_group:
            distributed.destroy_process_group()
