"""The two jobs whose losses MindFormers measured on an Ascend 910B: rows, YAML and weights.

ascend_curves.json has their settings and losses. It is from MindFormers' tests (Apache-2.0).
All that was random there came from seeds on the host, so a CPU can draw it again.
"""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

from converters.core.arrays import IntMatrix

CURVES: dict[str, Any] = json.loads(Path(__file__).with_name("ascend_curves.json").read_bytes())[
    "curves"
]
_IN_A_LAYER = {name: f"self_attn.{name}_proj" for name in "qkvo"} | {
    name: f"mlp.{name}_proj" for name in ("gate", "up", "down")
}


def rows_of(curve: dict[str, Any]) -> IntMatrix:
    random, shape = np.random.RandomState(42), (curve["rows"], curve["row_length"])
    random.randint(0, curve["vocab_size"], shape)  # MindSpore first runs through them to count
    return random.randint(0, curve["vocab_size"], shape)


def write_shard(rows: IntMatrix, path: Path) -> None:
    from mindspore.mindrecord import FileWriter

    writer = FileWriter(str(path), overwrite=True)
    writer.add_schema({"input_ids": {"type": "int32", "shape": [-1]}})
    writer.write_raw_data([{"input_ids": row.astype(np.int32)} for row in rows])
    writer.commit()


def job_yaml(curve: dict[str, Any], shard: Path, with_pytorchs_adam: bool) -> str:
    optimizer = {"type": curve["optimizer"], "beta1": curve["beta1"], "beta2": curve["beta2"]}
    if with_pytorchs_adam:
        optimizer = {"type": "AdamW", "betas": [curve["beta1"], curve["beta2"]]}
    model = {
        "type": "LlamaConfig",
        "seq_length": curve["row_length"] - 1,
        "num_layers": curve["layers"],
        "vocab_size": curve["vocab_size"],
        # InternLM's default. It occurs in two rows, where the job hides it and does not train.
        "pad_token_id": 2 if curve["biases"] == "qkvo" else 0,
        "param_init_type": curve["master_weights"],
    }
    job = {
        "use_parallel": False,
        "runner_config": {"batch_size": curve["batch_size"], "epochs": 1, "sink_mode": False},
        "runner_wrapper": {"use_clip_grad": True, "max_grad_norm": curve["max_grad_norm"]},
        "optimizer": optimizer | {"eps": curve["eps"], "weight_decay": curve["weight_decay"]},
        "lr_schedule": {"type": "CosineWithWarmUpLR", "learning_rate": curve["learning_rate"]},
        "train_dataset": {
            "data_loader": {"type": "MindDataset", "dataset_dir": str(shard), "shuffle": False},
            "input_columns": ["input_ids"],
            "drop_remainder": True,
        },
        "model": {"model_config": model},
    }
    return yaml.safe_dump(job)


class _UsedEmbeddings(torch.nn.Embedding):
    """Only the rows that the data uses. With no weight decay, the others would never change."""

    def __init__(self, all_rows: torch.Tensor, used: torch.Tensor) -> None:
        super().__init__(len(used), all_rows.shape[1], _weight=all_rows[used])
        places = torch.zeros(len(all_rows), dtype=torch.int64)
        places[used] = torch.arange(len(used))
        self.places: torch.Tensor
        self.register_buffer("places", places)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return super().forward(self.places[input])


def model_of(curve: dict[str, Any], rows: IntMatrix) -> torch.nn.Module:
    import transformers
    from mindspore._c_expression import _random_normal  # what MindSpore's Normal calls

    kind = "Llama" if curve["biases"] == "qkvo" else "Qwen2"  # which has none in `o`
    config = getattr(transformers, f"{kind}Config")(
        vocab_size=curve["vocab_size"],
        hidden_size=curve["hidden_size"],
        intermediate_size=curve["intermediate_size"],
        num_hidden_layers=curve["layers"],
        num_attention_heads=curve["heads"],
        num_key_value_heads=curve["heads"],
        rms_norm_eps=curve["rms_norm_eps"],
        rope_theta=curve["rope_theta"],
        tie_word_embeddings=curve["tied_embeddings"],
        attention_bias=True,
    )
    model = transformers.AutoModelForCausalLM.from_config(config)  # biases 0, and norms 1
    seeds, drawn = np.random.RandomState(0), Counter[str]()
    for name in curve["draws"].split():
        seed = int(seeds.randint(1, 1 << 63, dtype=np.int64))
        if name != "-":
            outside = {"embedding": "model.embed_tokens", "head": "lm_head"}
            path = outside.get(name) or f"model.layers.{drawn[name]}.{_IN_A_LAYER[name]}"
            _random_normal(seed, model.get_submodule(path).weight.detach().numpy(), 0, 0.01)
            drawn[name] += 1
    used = torch.from_numpy(np.unique(rows))
    model.set_input_embeddings(_UsedEmbeddings(model.get_input_embeddings().weight.detach(), used))
    built: torch.nn.Module = model
    return built
