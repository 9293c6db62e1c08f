"""The graph trainer's step, built from a YAML by the trainer's own methods, and run on a CPU.

It serves MindFormers 1.3 too. Call `mindformers_cpu.prepare` first.
"""

import inspect
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple


class Logged(NamedTuple):
    loss: float
    grad_norm: float | None
    lr: float


def one_cards_trainer(path: Path) -> Any:
    """With its completed settings and its dataset."""
    from mindformers import MindFormerConfig
    from mindformers.trainer.base_trainer import BaseTrainer

    trainer = BaseTrainer.__new__(BaseTrainer)  # its __init__ looks up the host's address
    trainer.train_dataset = trainer.grouped_lr_scheduler = None
    trainer.set_config(MindFormerConfig(str(path)), is_full_config=True)
    trainer.config.train_dataset.pop("construct_args_key")
    trainer.set_train_dataset(trainer.create_train_dataset())
    return trainer


def create_optimizer(trainer: Any, network: Any) -> Any:
    takes_more = "model_params" in _parameters(trainer.create_optimizer_scheduler)  # not in 1.3
    return trainer.create_optimizer_scheduler(network, *[set()] * takes_more)


class TrainingStep:
    """`trainer` has its completed settings and its dataset, and `network` returns a loss."""

    def __init__(self, trainer: Any, network: Any) -> None:
        from mindformers.trainer.utils import check_runner_config

        self._config = config = trainer.config
        check_runner_config(config, trainer.train_dataset)
        network = trainer.wrap_network_with_tool_cells(network).set_train(True)
        optimizer = create_optimizer(trainer, network)
        if config.runner_wrapper.type == "MFPipelineWithLossScaleCell":
            config.runner_wrapper.type = _accumulating_cell()
        self._cell = trainer.create_model_wrapper(network, optimizer).set_train(True)
        # It has no way to find an overflow on a CPU. The 910B's way needs no special kernel.
        self._cell.ascend_910b_target, self._cell.enable_allfinite = True, False

    def __call__(self, *arrays: Any) -> Logged:
        from mindformers.core.callback.callback import MFLossMonitor
        from mindspore import Tensor

        loss, _, _, rate, norm = self._cell(*map(Tensor, arrays))
        monitor = SimpleNamespace(  # a real one sets up more than a CPU has
            print_warning_flag=False,
            micro_batch_interleave_num=self._config.micro_batch_interleave_num,
            gradient_accumulation_steps=self._config.runner_config.gradient_accumulation_steps,
            calculate_per_token_loss=self._config.calculate_per_token_loss,
        )
        return Logged(
            MFLossMonitor._fix_loss_for_parallel(monitor, loss.asnumpy().item()),
            None if norm is None else norm.asnumpy().item(),
            rate.asnumpy().item(),
        )


def _parameters(function: Any) -> Any:
    return inspect.signature(function).parameters


def _accumulating_cell() -> Any:
    """The cell for micro-batches needs several cards, so the plain cell gets what it adds.

    That is its way to take the gradient, and its default for clipping.
    """
    from mindformers.wrapper import MFPipelineWithLossScaleCell, MFTrainOneStepCell
    from mindspore import nn

    clips = _parameters(MFPipelineWithLossScaleCell.__init__)["use_clip_grad"].default

    class AccumulatingCell(MFTrainOneStepCell):  # type: ignore[misc]
        grads_for_legacy = MFPipelineWithLossScaleCell.grads_for_legacy

        def __init__(self, micro_batch_num: int, **settings: Any) -> None:
            super().__init__(**{"use_clip_grad": clips} | settings)
            self.micro_size, self.allreduce2 = micro_batch_num, nn.Identity()  # one stage

    return AccumulatingCell
