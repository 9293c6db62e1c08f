"""The parts of MindFormers that run on a CPU: its dataset class and its legacy Llama."""

import io
import os
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import cache
from pathlib import Path
from typing import Any

_TYPE_OPTIONS = (
    "compute_dtype",
    "layernorm_compute_type",
    "softmax_compute_type",
    "rotary_dtype",
    "param_init_type",
)


def prepare(scratch: Path) -> None:
    """Import MindFormers, with its logs in `scratch` instead of `./output`."""
    os.environ["LOCAL_DEFAULT_PATH"] = str(scratch / "output")
    os.environ.setdefault("GLOG_v", "3")
    # Its logger keeps the stream that it finds, and warns of models that we do not use.
    with redirect_stdout(io.StringIO()):
        import mindformers  # noqa: F401


@cache
def _start_mindspore() -> None:
    import mindspore

    mindspore.set_device("CPU")
    mindspore.set_context(mode=mindspore.GRAPH_MODE)
    mindspore.device_context.cpu.op_tuning.threads_num(1)
    # With NumPy 2, the first operation fails and later ones work.
    with suppress(SystemError), redirect_stderr(io.StringIO()):
        mindspore.Tensor([0.0]).reshape(1, 1)


def dataset(config: dict[str, Any], batch_size: int) -> Any:
    """What the graph trainer builds from a YAML's content, by the trainer's own steps."""
    from mindformers import MindFormerConfig
    from mindformers.dataset import build_dataset, check_dataset_config

    job = {"runner_config": {"batch_size": batch_size}, "parallel_config": {"pipeline_stage": 1}}
    whole = MindFormerConfig(**config | job)
    check_dataset_config(whole)
    return build_dataset(whole.train_dataset_task)


def llama_like(original: Any, model_config: dict[str, Any]) -> Any:
    """MindFormers' Llama, in training mode, with the shape and weights of a transformers one."""
    import mindspore
    from mindformers import LlamaConfig, LlamaForCausalLM

    _start_mindspore()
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
