"""One tiny Llama in transformers and as MindFormers' legacy model. Both train."""

from collections.abc import Iterable
from typing import Any

from tools import mindformers_cpu

FIRST_TOLERANCE, TOLERANCE = 1e-5, 1e-3

# Not Adam: the two frameworks place its epsilon differently, which would blur the comparison.
_LEARNING_RATE, _MOMENTUM = 0.1, 0.9
_TYPE_OPTIONS = (
    "compute_dtype",
    "layernorm_compute_type",
    "softmax_compute_type",
    "rotary_dtype",
    "param_init_type",
)


def transformers_model(vocab_size: int) -> Any:
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=vocab_size,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        initializer_range=0.2,  # at the usual 0.02, the loss hardly depends on the input
    )
    return LlamaForCausalLM(config).train()


def transformers_losses(model: Any, batches: Iterable[dict[str, Any]]) -> list[float]:
    import torch

    optimizer, losses = torch.optim.SGD(model.parameters(), _LEARNING_RATE, _MOMENTUM), []
    for batch in batches:
        loss = model(**batch).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def mindformers_losses(
    original: Any, settings: dict[str, Any], batches: list[dict[str, Any]]
) -> list[float]:
    import mindspore
    from mindformers.wrapper.wrapper import DataOrderWrapperCell

    mindformers_cpu.start(mindspore.GRAPH_MODE, use_legacy=True)
    model = _twin(original, settings)
    network = DataOrderWrapperCell(list(batches[0]), model)
    optimizer = mindspore.nn.Momentum(model.trainable_params(), _LEARNING_RATE, _MOMENTUM)
    step = mindspore.nn.TrainOneStepCell(network, optimizer).set_train(True)
    return [step(*map(mindspore.Tensor, batch.values())).asnumpy().item() for batch in batches]


def _twin(original: Any, model_config: dict[str, Any]) -> Any:
    import mindspore
    from mindformers import LlamaConfig, LlamaForCausalLM

    shape = original.config
    settings = dict.fromkeys(_TYPE_OPTIONS, "float32") | {
        "vocab_size": shape.vocab_size,
        "hidden_size": shape.hidden_size,
        "intermediate_size": shape.intermediate_size,
        "num_layers": shape.num_hidden_layers,
        "num_heads": shape.num_attention_heads,
        "rms_norm_eps": shape.rms_norm_eps,
        # The fused kernels exist only for Ascend.
        "fused_rms_norm": False,
        "use_rope_slice": True,
        "use_flash_attention": False,
        "use_past": False,
    }
    model = LlamaForCausalLM(LlamaConfig(**settings | model_config))
    weights = {model.convert_name(name): value for name, value in original.state_dict().items()}
    for name, parameter in model.parameters_and_names():
        parameter.set_data(mindspore.Tensor(weights[name].numpy().copy()))
    model.set_train(True)
    return model
