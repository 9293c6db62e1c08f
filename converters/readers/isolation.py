"""Keeps packed samples from attending to one another, in the form each attention kernel needs."""

from typing import Any, Literal

import torch

Attention = Literal["eager", "sdpa", "flash_attention_2", "flash_attention_3"]


def block_mask(position_ids: torch.Tensor, attention: Attention) -> torch.Tensor:
    """Shape [rows, 1, length, length]: a position sees its own sample, up to itself."""
    sample = (position_ids == 0).cumsum(-1)
    allowed = (sample[:, :, None] == sample[:, None, :]).tril()[:, None]
    if attention == "sdpa":
        return allowed
    # Eager attention adds the mask to the scores. SDPA accepts this form too.
    return torch.zeros(allowed.shape).masked_fill_(~allowed, torch.finfo(torch.float32).min)


def as_one_row(batch: dict[str, Any]) -> dict[str, Any]:
    """FlashAttention takes no mask, but one long row and where each sample starts in it."""
    flat: dict[str, Any] = {name: values.reshape(1, -1) for name, values in batch.items()}
    is_start = torch.cat([flat["position_ids"][0] == 0, torch.tensor([True])])
    bounds = is_start.nonzero()[:, 0].to(torch.int32)
    for side in "qk":
        flat[f"cu_seq_lens_{side}"], flat[f"max_length_{side}"] = bounds, int(bounds.diff().max())
    return flat
