"""NumPy in place of the kernels that an mcore model calls and MindSpore has only for Ascend.

They have no gradients, so a model that uses them can only run forwards.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_GIVEN_MASK, _CAUSAL_MODES = 0, (2, 3)  # values of FlashAttentionScore's sparse_mode


def _embedding(ids: Array, table: Array) -> Array:
    return table.take(ids, axis=0)


def _outer(_: Any, left: Array, right: Array) -> Array:
    return np.outer(left, right)


def _one_hot(_: Any, labels: Array, classes: int, on: Array, off: Array) -> Array:
    return np.where(labels[..., None] == np.arange(classes), on, off)


def _rms_norm(operator: Any, values: Array, weight: Array) -> tuple[Array, Array]:
    scale = (np.mean(values * values, axis=-1, keepdims=True) + operator.epsilon) ** -0.5
    return values * scale * weight, scale


def _attention(query: Array, key: Array, value: Array, is_hidden: Array, scale: float) -> Array:
    """The last three axes are head, position and channel."""
    heads_per_group = query.shape[-3] // key.shape[-3]
    key, value = (part.repeat(heads_per_group, axis=-3) for part in (key, value))
    scores = np.matmul(query, key.swapaxes(-1, -2), dtype=np.float32) * np.float32(scale)
    scores = np.where(is_hidden, np.finfo(np.float32).min / 2, scores)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(weights @ value / weights.sum(axis=-1, keepdims=True))


def _flash_attention(operator: Any, query: Array, key: Array, value: Array, *more: Any) -> Any:
    from mindspore.ops.auto_generate import FlashAttentionScore

    bias, dropout, padding, mask, prefix, ends, key_ends = more + (None,) * (7 - len(more))
    if any(unused is not None for unused in (bias, dropout, padding, prefix)):
        raise NotImplementedError("This attention has no bias, dropout, padding or prefix.")

    def has_layout(name: str) -> bool:
        """The operator keeps its layout as a number."""
        return bool(operator.input_layout == FlashAttentionScore(1, input_layout=name).input_layout)

    if has_layout("BNSD") and operator.sparse_mode == _GIVEN_MASK and ends is None:
        return None, None, None, _attention(query, key, value, mask != 0, operator.scale_value)
    if not (has_layout("TND") and operator.sparse_mode in _CAUSAL_MODES):
        raise NotImplementedError("This attention takes BNSD with a mask, or causal TND.")
    if ends[-1] != len(query) or np.any(np.diff(ends) < 0) or not np.array_equal(ends, key_ends):
        raise ValueError(f"actual_seq_len does not rise to the {len(query)} positions: {ends}")
    samples = []
    for start, end in pairwise(np.unique([0, *ends])):
        own = [part[start:end].swapaxes(0, 1) for part in (query, key, value)]
        is_later = ~np.tri(end - start, dtype=bool)
        samples.append(_attention(own[0], own[1], own[2], is_later, operator.scale_value))
    return None, None, None, np.concatenate(samples, axis=1).swapaxes(0, 1)


def _on_tensors(kernel: Callable[..., Any]) -> Callable[..., Any]:
    from mindspore import Tensor

    def to_tensor(array: Array | None) -> Any:
        return None if array is None else Tensor(np.ascontiguousarray(array))

    def call(*arguments: Any) -> Any:
        result = kernel(*(a.asnumpy() if isinstance(a, Tensor) else a for a in arguments))
        return tuple(map(to_tensor, result)) if isinstance(result, tuple) else to_tensor(result)

    return call


@contextmanager
def standing_in() -> Iterator[None]:
    """Build the model inside this, and run it there too."""
    from mindspore import mint
    from mindspore.ops import auto_generate, operations

    kernels: list[tuple[Any, str, Callable[..., Any]]] = [
        (mint.nn.functional, "embedding", _embedding),
        (auto_generate.FlashAttentionScore, "__call__", _flash_attention),
        (auto_generate.OneHotExt, "__call__", _one_hot),
        (auto_generate.Outer, "__call__", _outer),
        (auto_generate.RmsNorm, "__call__", _rms_norm),
    ]
    with ExitStack() as patches:
        for owner, name, kernel in kernels:
            patches.enter_context(patch.object(owner, name, _on_tensors(kernel)))
        # Morph is no kernel. It marks a function that the graph compiler puts in its place.
        patches.enter_context(patch.object(operations.Morph, "__call__", _call_marked_function))
        yield


def _call_marked_function(morph: Any, *arguments: Any, **keywords: Any) -> Any:
    return morph.__morph_fn__(*arguments, **keywords)
