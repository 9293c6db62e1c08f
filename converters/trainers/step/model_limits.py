"""What a job's model does beside predicting the next token, and how much is still exact then."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from converters.core.errors import MindshardError
from converters.core.files.typed_yaml import checked
from converters.core.notices import Notice, warning
from converters.trainers.job import TrainingJob

_ONLY_FIRST = "With --frozen, and a learning rate of 0 in the job, every step's loss is exact."
_DROPOUT = warning(
    "dropout_not_followed",
    "Not followed: dropout ({keys}), which is random. These figures are exact only for the job "
    "with no dropout.",
    "Set it to 0 in the job while you compare.",
)
_LORA = warning(
    "lora_not_followed",
    "Not followed: LoRA's random start. The loss is exact until the weights first change, and the "
    "figures end there. They have no gradient norm.",
    _ONLY_FIRST,
    manual="Pass `--frozen`, and set the job's learning rate to 0.",
)
_EXTRA_LOSS = warning(
    "extra_loss_not_followed",
    "Not followed: the {what} loss. The language loss, which the graph trainer logs as lm_loss, is "
    "exact until the weights first change, if no expert drops tokens. The figures end there, and "
    "have no gradient norm.",
    _ONLY_FIRST,
    manual="Pass `--frozen`, and set the job's learning rate to 0.",
)
_OTHER_MODEL = warning(
    "other_model",
    "The YAML's model is not this one: {differences}. The figures are this model's.",
    "Name the job's own model. With --layers, the job must have that many layers too.",
)

_EXPERTS = ("expert_num", "num_experts", "num_moe_experts", "n_routed_experts", "num_local_experts")
_WITHOUT_DROPOUT = ("deepseek_v3", "deepseek_v4", "telechat", "telechat3_moe")  # by default
_MTP = ("mtp_depth", "mtp_num_layers", "num_nextn_predict_layers")
# By transformers' name: those of the legacy models.
_SIZES = {
    "num_hidden_layers": "num_layers",
    "hidden_size": "hidden_size",
    "num_attention_heads": "num_heads",
    "num_key_value_heads": "n_kv_heads",
    "vocab_size": "padded_vocab_size",
    "rms_norm_eps": "rms_norm_eps",
    "rope_theta": "theta",
    "tie_word_embeddings": "tie_word_embeddings",
}


class ModelLimits(NamedTuple):
    notices: list[Notice]
    has_same_gradient: bool
    has_extra_loss: bool


def model_limits(job: TrainingJob, config: Mapping[str, Any]) -> ModelLimits:
    """`config` is that of the PyTorch model which stands in for the job's."""
    path, content, own = job.path, job.content, job.model_settings
    # An mcore model takes what the YAML leaves out from the same config.json.
    settings = {**config, **own} if job.family != "legacy" else own
    adapter = _section(path, own, "pet_config") or _section(path, content, "lora_config")
    if (kind := adapter.get("pet_type", "lora")) != "lora" or adapter.get("lora_b_std"):
        raise MindshardError(
            f"{path}: {kind} starts from random weights that change even the first loss, so no "
            "step can be followed. Replay the job without that adapter."
        )
    notices = [_LORA] if adapter else []
    dropouts = [key for key in settings if _is_dropout(key, settings[key])]
    has_own_default = settings.get("model_type") in _WITHOUT_DROPOUT
    if job.family != "legacy" and "hidden_dropout" not in settings and not has_own_default:
        dropouts.append("hidden_dropout, 0.1 if the YAML leaves it out")
    if dropouts:
        notices.append(_DROPOUT.filled(keys=", ".join(dropouts)))
    anywhere = {**config, **own, **_section(path, content, "moe_config")}
    extra = ["MoE"] * any(_is_above(anywhere.get(key), 1) for key in _EXPERTS)
    extra += ["MTP"] * any(_is_above(settings.get(key), 0) for key in _MTP)
    if extra:
        notices.append(_EXTRA_LOSS.filled(what=" and the ".join(extra)))
    if differences := _differences(job, config):
        notices.append(_OTHER_MODEL.filled(differences="; ".join(differences)))
    return ModelLimits(notices, not (adapter or extra), bool(extra))


def _section(path: Path, content: Mapping[str, Any], key: str) -> dict[Any, Any]:
    return checked(content.get(key) or {}, dict[Any, Any], f"{path}: {key}")


def _is_above(value: Any, least: int) -> bool:
    return type(value) in (int, float) and value > least


def _is_dropout(key: str, value: Any) -> bool:
    return "dropout" in key and _is_above(value, 0)


def _differences(job: TrainingJob, config: Mapping[str, Any]) -> list[str]:
    own = ({"tie_word_embeddings": False} if job.family == "legacy" else {}) | job.model_settings
    config = {**config, **(config.get("rope_parameters") or {})}
    differences = []
    for name, legacy_name in _SIZES.items():
        key, theirs = legacy_name if legacy_name in own else name, config.get(name)
        if isinstance(own.get(key), int | float) and theirs is not None and own[key] != theirs:
            differences.append(f"{key} is {own[key]} there and {theirs} here")
    return differences
