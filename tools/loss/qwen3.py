"""One tiny Qwen3 in transformers and as MindFormers' mcore model. It only runs forwards."""

import io
from collections.abc import Iterable
from contextlib import redirect_stdout
from typing import Any

from tools import mindformers_cpu
from tools.mindformers_cpu import kernels

FIRST_TOLERANCE = TOLERANCE = 1e-4

_SHAPE = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-6,
    "tie_word_embeddings": False,
}
_TYPE_OPTIONS = (
    "params_dtype",
    "compute_dtype",
    "layernorm_compute_dtype",
    "softmax_compute_dtype",
    "rotary_dtype",
)


def transformers_model(vocab_size: int) -> Any:
    from transformers import Qwen3Config, Qwen3ForCausalLM

    # At the usual initializer_range of 0.02, the loss hardly depends on the input.
    config = Qwen3Config(vocab_size=vocab_size, initializer_range=0.2, **_SHAPE)
    return Qwen3ForCausalLM(config).train()


def transformers_losses(model: Any, batches: Iterable[dict[str, Any]]) -> list[float]:
    import torch

    with torch.no_grad():
        return [model(**batch).loss.item() for batch in batches]


def mindformers_losses(
    original: Any, settings: dict[str, Any], batches: Iterable[dict[str, Any]]
) -> list[float]:
    import mindspore

    mindformers_cpu.start(mindspore.PYNATIVE_MODE, use_legacy=False)
    with kernels.standing_in():
        model = _twin(original, settings)
        outputs = (model(**{k: mindspore.Tensor(v) for k, v in b.items()}) for b in batches)
        return [output[0].asnumpy().item() for output in outputs]


def _twin(original: Any, model_config: dict[str, Any]) -> Any:
    import mindspore
    from mindformers.models.qwen3.configuration_qwen3 import Qwen3Config
    from mindformers.models.qwen3.modeling_qwen3_train import TrainingQwen3ForCausalLM

    settings = dict.fromkeys(_TYPE_OPTIONS, "float32") | {
        "vocab_size": original.config.vocab_size,
        "rope_theta": original.config.rope_parameters["rope_theta"],
        "position_embedding_type": "rope",
        "hidden_dropout": 0.0,
    }
    with redirect_stdout(io.StringIO()):  # it prints a table of its settings
        model = TrainingQwen3ForCausalLM(Qwen3Config(**_SHAPE | settings | model_config))
    for layer in model.model.decoder.layers:
        layer.self_attention.cast = _cast_but_not_to_float16
    weights = {model.convert_name(k): v.numpy() for k, v in original.state_dict().items()}
    weights |= model.convert_hf_weight(weights)  # joins q, k and v, and gate and up
    for parameter in model.trainable_params():
        parameter.set_data(mindspore.Tensor(weights[parameter.name].copy()))
    model.set_train(True)
    return model


def _cast_but_not_to_float16(tensor: Any, dtype: Any) -> Any:
    """Ascend's attention kernel takes only 16 bits. That rounding alone moves the loss by 1e-4."""
    import mindspore

    return tensor if dtype == mindspore.float16 else tensor.astype(dtype)
