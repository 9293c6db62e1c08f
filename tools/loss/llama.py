"""One tiny Llama, trained by MindFormers as its legacy model, and by `replay`."""

from pathlib import Path
from typing import Any

from tools import mindformers_cpu
from tools.loss.curves import Figures
from tools.loss.jobs import Job
from tools.mindformers_cpu.training import TrainingStep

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


def model_section(original: Any, given: Job) -> Job:
    shape = original.config
    settings = dict.fromkeys(_TYPE_OPTIONS, "float32") | {
        "type": "LlamaConfig",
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
    return {"arch": {"type": "LlamaForCausalLM"}, "model_config": settings | given}


def pytorch_figures(model: Any, folder: Path, job: Path, steps: int) -> Figures:
    from converters.runs import replay

    taken = replay(folder, job, model, steps=steps, mistake_steps=0, device="cpu").steps
    return Figures.of((step.loss, step.grad_norm, step.lr) for step in taken)


def mindformers_figures(original: Any, trainer: Any, batches: list[dict[str, Any]]) -> Figures:
    import mindspore

    mindformers_cpu.start(mindspore.GRAPH_MODE, use_legacy=True)
    per_token = bool(trainer.config.calculate_per_token_loss)
    model = trainer.create_network({"calculate_per_token_loss": per_token})
    weights = {model.convert_name(name): value for name, value in original.state_dict().items()}
    for name, parameter in model.parameters_and_names():
        parameter.set_data(mindspore.Tensor(weights[name].numpy().copy()))
    step = TrainingStep(trainer, trainer.warp_data_order_with_tool_cells(model, list(batches[0])))
    return Figures.of(step(*batch.values()) for batch in batches)
