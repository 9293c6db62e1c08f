"""The batches that MindFormers' PyNative trainer fetches, by the trainer's own functions.

Its modules import `hyper_parallel`, which needs a MindSpore that we cannot install. So the
functions that handle data are lifted out of the installed source and run unchanged. Call
`mindformers_cpu.prepare` first.
"""

import ast
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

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


@cache
def _lifted(module: str, names: tuple[str, ...]) -> Any:
    """Those functions or methods, as code that defines them."""
    path = Path(str(import_module("mindformers").__file__)).parent / f"pynative/trainer/{module}.py"
    nodes = ast.walk(ast.parse(path.read_text("utf-8")))
    found = {node.name: node for node in nodes if isinstance(node, ast.FunctionDef)}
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
    exec(_lifted("utils", _UTILITIES), scope)
    exec(_lifted("trainer", (*_METHODS, "_keep_actual_seq_len_on_host")), scope)
    return scope


def pynative_epochs(path: Path, card: int, cards: int, epochs: int) -> list[list[dict[str, Any]]]:
    """The micro-batches of one card, in a job that starts from its beginning."""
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
    steps = trainer._get_dataset_size(trainer.train_dataset)
    trainer.train_num_epochs = epochs + 1
    trainer._dataset_iter = trainer._create_dataset_iterator(trainer.train_dataset)
    return [[trainer._next_batch_unchecked() for _ in range(steps)] for _ in range(epochs)]
