"""Which rank this process is, and which of an epoch's rows each rank gets."""

import operator
import sys
from typing import Literal, get_args

import numpy as np

from converters.core.arrays import IntVector
from converters.core.errors import MindshardError

RankRule = Literal["stride", "block"]


def check_rank_rule(rule: RankRule) -> None:
    if rule not in get_args(RankRule):
        raise MindshardError(f"rank_rule is 'stride' or 'block', not {rule!r}.")


def share(rows: int, world_size: int | None) -> int:
    """Equal for all ranks: where rows run out, the order wraps round to its start."""
    return -(-rows // (world_size or 1))


def dealt(
    rows: int, world_size: int | None, rule: RankRule, rank: int, turns: IntVector
) -> IntVector:
    """The places, among `rows`, of the rows that `rank` gets at those turns."""
    if rule == "block":
        return (rank * share(rows, world_size) + turns) % max(rows, 1)
    return (rank + turns * (world_size or 1)) % max(rows, 1)


def unread(places: IntVector, world_size: int | None, rule: RankRule, turns: int) -> IntVector:
    """What is left of `places` once each rank has read `turns` rows."""
    taken = np.arange(min(turns, share(len(places), world_size)))
    is_unread = np.ones(len(places), bool)
    for rank in range(world_size or 1):
        is_unread[dealt(len(places), world_size, rule, rank, taken)] = False
    return places[is_unread]


def resolve_ranks(rank: int | None, world_size: int | None) -> tuple[int, int | None]:
    group_rank, group_size = process_group()
    world_size = group_size if world_size is None else world_size
    if rank is None:
        if world_size not in (1, group_size):
            raise MindshardError(f"Pass `rank` too: no process group of size {world_size} runs.")
        rank = group_rank if world_size == group_size else 0
    if not 0 <= rank < (world_size or 1):
        raise MindshardError(f"rank {rank} does not exist with world_size={world_size}.")
    return operator.index(rank), world_size


def process_group() -> tuple[int, int | None]:
    """Rank and size in whichever framework has started a group. Neither is imported for this."""
    torch = sys.modules.get("torch.distributed")
    if torch and torch.is_available() and torch.is_initialized():
        return torch.get_rank(), torch.get_world_size()
    mindspore = sys.modules.get("mindspore.communication.management")
    if mindspore and mindspore.GlobalComm.INITED:
        return mindspore.get_rank(), mindspore.get_group_size()
    return 0, None
