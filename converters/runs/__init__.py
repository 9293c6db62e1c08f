"""Training runs: a job's steps in PyTorch, and the logs of any two runs side by side."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from converters.runs.comparing.api import compare_logs
    from converters.runs.replaying.api import replay
    from converters.runs.replaying.job_steps import read_job
    from converters.runs.replaying.optimizer import make_optimizer

__all__ = ["compare_logs", "make_optimizer", "read_job", "replay"]

_MODULES = {
    "compare_logs": "comparing.api",
    "make_optimizer": "replaying.optimizer",
    "read_job": "replaying.job_steps",
    "replay": "replaying.api",
}


def __getattr__(name: str) -> Any:
    """Only replaying needs PyTorch."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
