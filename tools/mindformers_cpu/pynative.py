"""The batches and the updates of MindFormers' PyNative trainer, by the trainer's own functions.

Its modules import `hyper_parallel`, which needs a MindSpore that we cannot install. So those
functions are lifted out of the installed source and run unchanged. Call
`mindformers_cpu.prepare` first.
"""

import ast
from collections.abc import Callable
from contextlib import nullcontext
from fnmatch import fnmatch
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

_UTILITIES = ("validate_balance_config", "_build_dataset")
_METHODS = (
    "_setup_seed_and_determinism",
    "_compute_data_parallel_size",
    "_get_dataset_size",
    "_create_dataset_iterator",
    "_uses_data_balance",
    "_next_batch_unchecked",
    "_get_batch_naive",
    "get_batch",
)
_UPDATE_METHODS = (
    "_create_optimizer_and_scheduler",
    "_should_skip_optimizer_step",
    "_optimizer_update",
)
_UPDATE_CODE = {
    "dtensor_compat": ("inplace_copy",),
    "optimizer/main_params": ("MainParamsMixin",),
    "optimizer/adamw": ("_run_adamw_opt", "_check_param_value", "AdamW"),
    "trainer/utils": (
        *("_get_no_wd_params", "_normalize_weight_decay_rules", "_match_weight_decay_rule"),
        *("get_param_groups", "_build_optimizer", "_build_lr_scheduler", "get_grad"),
        *("_is_dtensor_like", "_maybe_sync_embedding_grad", "_maybe_sync_warmup_indexer_grad"),
        *("_group_grads_by_device_and_dtype", "_compute_grad_norm_sq_fused"),
        "_calculate_global_grad_norm",
    ),
    "trainer/trainer": _UPDATE_METHODS,
}


@cache
def _lifted(module: str, names: tuple[str, ...]) -> Any:
    """Those classes, functions or methods, as code that defines them."""
    path = Path(str(import_module("mindformers").__file__)).parent / f"pynative/{module}.py"
    nodes = ast.walk(ast.parse(path.read_text("utf-8")))
    found = {node.name: node for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    future = ast.parse("from __future__ import annotations").body
    return compile(ast.Module([*future, *(found[name] for name in names)], []), path, "exec")


def _trainer_code(card: int, cards: int) -> dict[str, Any]:
    import mindspore
    import numpy
    from mindformers.dataset.dataloader.balance_scheduler import assert_balance_supported
    from mindformers.dataset.dataloader.utils import _get_mindrecord_files
    from mindformers.tools.logger import logger

    scope = {
        "np": numpy,
        "ms_dataset": mindspore.dataset,
        "set_seed": mindspore.set_seed,
        "manual_seed": mindspore.manual_seed,
        "logger": logger,
        "assert_balance_supported": assert_balance_supported,
        "_get_mindrecord_files": _get_mindrecord_files,
        # One card of the job runs alone.
        "get_rank": lambda: card,
        "get_world_size": lambda: cards,
    }
    exec(_lifted("trainer/utils", _UTILITIES), scope)
    exec(_lifted("trainer/trainer", (*_METHODS, "_keep_actual_seq_len_on_host")), scope)
    return scope


def pynative_epochs(path: Path, card: int, cards: int, epochs: int) -> list[list[dict[str, Any]]]:
    """The micro-batches of one card, in a job that starts from its beginning."""
    trainer = _reading_trainer(path, card, cards, epochs)
    steps = trainer._get_dataset_size(trainer.train_dataset)
    return [[trainer._next_batch_unchecked() for _ in range(steps)] for _ in range(epochs)]


def pynative_steps(path: Path, card: int, cards: int) -> list[list[dict[str, Any]]]:
    """The same for each step of the job."""
    trainer = _reading_trainer(path, card, cards, epochs=1)
    steps, parts = trainer.config.training.steps, trainer.num_accumulation_steps
    return [[trainer._next_batch_unchecked() for _ in range(parts)] for _ in range(steps)]


def _reading_trainer(path: Path, card: int, cards: int, epochs: int) -> Any:
    from mindformers.pynative.config import TrainConfig

    code, config = _trainer_code(card, cards), TrainConfig.load_from_yaml(str(path))
    trainer = type("Trainer", (), {name: code[name] for name in _METHODS})()
    trainer.config, trainer.world_size = config, cards
    trainer.global_batch_size = config.training.global_batch_size
    trainer.is_inference = trainer.dynamic_batch_enabled = False
    trainer.enable_data_broadcast = trainer._resumed = False

    # The steps of the trainer's __init__ and train that concern data, in their order.
    trainer._setup_seed_and_determinism()
    trainer._compute_data_parallel_size()
    trainer.train_dataset = code["_build_dataset"](
        config.train_dataset, config.parallelism, config.training.local_batch_size
    )
    trainer.train_num_epochs = epochs + 1
    trainer._dataset_iter = trainer._create_dataset_iterator(trainer.train_dataset)
    return trainer


def pynative_update(path: Path, model: Any) -> Callable[[], tuple[float, float]]:
    """It takes each weight's `grad`, and returns the norm and the rate that it used."""
    from mindformers.pynative.config import TrainConfig
    from mindspore import Tensor, mint, ops

    code, config = _update_code(), TrainConfig.load_from_yaml(str(path))
    trainer = type("Trainer", (), {name: code[name] for name in _UPDATE_METHODS})()
    trainer.config, trainer.model = config, [model]
    trainer.enable_parallel = trainer.use_skip_step_on_nan = False
    trainer._dsa_warmup_layerwise_backward = False
    trainer.optimizer, _ = trainer._create_optimizer_and_scheduler(
        None, None, config.optimizer, config.lr_scheduler
    )

    def update() -> tuple[float, float]:
        rate = float(trainer.optimizer.get_lr())
        # A CPU has only the older kernels of the first two, and its `mul_` changes nothing.
        with (
            patch.multiple(mint, stack=ops.stack, addcmul=ops.addcmul),
            patch.object(Tensor, "mul_", lambda tensor, factor: tensor.copy_(tensor * factor)),
        ):
            return float(trainer._optimizer_update()), rate

    return update


def _update_code() -> dict[str, Any]:
    import mindspore
    from mindformers.tools.logger import logger
    from mindformers.tools.register import MindFormerModuleType, MindFormerRegister

    names = ("mint", "Parameter", "ParameterTuple", "Tensor", "_no_grad")
    scope = {name: getattr(mindspore, name) for name in names} | {
        "mstype": mindspore.dtype,
        "validator": mindspore._checkparam,
        "Optimizer": mindspore.nn.Optimizer,
        "op_cast": mindspore.ops.Cast(),
        "_LOW_PRECISION_DTYPES": (mindspore.float16, mindspore.bfloat16),
        "fnmatch": fnmatch,
        "logger": logger,
        "MindFormerModuleType": MindFormerModuleType,
        "MindFormerRegister": MindFormerRegister,
        # One card holds each weight whole.
        "DTensor": type("DTensor", (), {}),
        "SkipDTensorDispatch": nullcontext,
        "_get_grad_factor": lambda _: 1.0,
    }
    for module, lifted in _UPDATE_CODE.items():
        exec(_lifted(module, lifted), scope)
    return scope
