"""One tiny Qwen3 in transformers and as MindFormers' mcore model. It only runs forwards."""

import io
from collections.abc import Iterator
from contextlib import redirect_stdout
from itertools import count, islice
from pathlib import Path
from typing import Any

from tools import mindformers_cpu
from tools.loss.curves import Figures
from tools.loss.jobs import Job
from tools.mindformers_cpu import kernels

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


def model_section(original: Any, given: Job) -> Job:
    settings = dict.fromkeys(_TYPE_OPTIONS, "float32") | {
        "vocab_size": original.config.vocab_size,
        "rope_theta": original.config.rope_parameters["rope_theta"],
        "position_embedding_type": "rope",
        "hidden_dropout": 0.0,
    }
    return {"model_config": _SHAPE | settings | given}


def pytorch_figures(model: Any, folder: Path, job: Path, steps: int) -> Figures:
    import torch

    with torch.no_grad():
        return Figures([model(**b).loss.item() for b in islice(_batches(folder, job), steps)])


def _batches(folder: Path, job: Path) -> Iterator[dict[str, Any]]:
    from converters.readers.pytorch import make_loader
    from converters.trainers.config import read_training_job

    size = read_training_job(job).batch_size
    loader = make_loader(
        folder, size, train_config=job, view="transformers", attn_implementation="sdpa"
    )
    for epoch in count():
        loader.set_epoch(epoch)
        yield from loader


def mindformers_figures(original: Any, trainer: Any, batches: list[dict[str, Any]]) -> Figures:
    import mindspore

    mindformers_cpu.start(mindspore.PYNATIVE_MODE, use_legacy=False)
    with kernels.standing_in():
        model = _twin(original, trainer.config.model.model_config)
        outputs = (model(**{k: mindspore.Tensor(v) for k, v in b.items()}) for b in batches)
        return Figures([output[0].asnumpy().item() for output in outputs])


def _twin(original: Any, model_config: dict[str, Any]) -> Any:
    import mindspore
    from mindformers.models.qwen3.configuration_qwen3 import Qwen3Config
    from mindformers.models.qwen3.modeling_qwen3_train import TrainingQwen3ForCausalLM

    with redirect_stdout(io.StringIO()):  # it prints a table of its settings
        model = TrainingQwen3ForCausalLM(Qwen3Config(**model_config))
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
