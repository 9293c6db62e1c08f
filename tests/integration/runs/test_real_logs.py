"""Logs that the trainers' own code writes, read back by `compare-logs`."""

import importlib.util
import logging
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from transformers import Trainer, TrainingArguments

from converters.readers.pytorch import make_loader
from converters.runs import replay
from tests.integration.runs.tiny import tiny_llama
from tests.jobs import converted_for
from tests.run_logs import compared, curve, plain, saved
from tests.support import invoke
from tools import mindformers_cpu

RUN = curve(12)


@contextmanager
def logged_to(path):
    from mindformers.tools.logger import DEFAULT_STDOUT_FORMAT, get_logger

    handler = logging.FileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter(DEFAULT_STDOUT_FORMAT))
    get_logger().addHandler(handler)
    yield
    get_logger().removeHandler(handler)
    handler.close()


def holds(found):
    return [check["holds"] for check in found["checks"]]


@pytest.mark.parametrize("sink_size", [None, 1, 2])
def test_the_graph_trainers_monitor(mindformers, tmp_path, sink_size):
    """It is handed what the training wrapper returns, for three epochs of four steps."""
    import mindspore
    from mindformers.core.callback.callback import MFLossMonitor
    from mindspore.train.callback import RunContext, _InternalCallbackParam

    mindformers_cpu.start(mindspore.PYNATIVE_MODE, use_legacy=True)
    monitor, every = MFLossMonitor(origin_epochs=3, dataset_size=4), sink_size or 1
    state = _InternalCallbackParam(
        mode="train", train_network=None, dataset_sink_mode=bool(sink_size)
    )
    with logged_to(tmp_path / "info.log"):
        for step in range(every, 13, every):
            loss, norm, rate = RUN[step - 1]
            outputs = np.float32(loss), step == 6, np.float32(1), np.float32(rate)
            state.net_outputs = [*map(mindspore.Tensor, (*outputs, np.float32([norm])))]
            state.cur_step_num, state.cur_epoch_num = step, (step + 3) // 4
            state.batch_num = sink_size or 4
            monitor.on_train_step_end(RunContext(state))
    found = compared(saved(tmp_path / "run", plain(RUN)), tmp_path / "info.log")
    assert holds(found) == [True if every == 1 else None, True, True, True, True]
    assert (found["compared_steps"], found["largest_loss_difference"] < 1e-6) == (12 // every, True)
    assert any("skipped update: step 6." in warning for warning in found["warnings"])


@pytest.fixture
def loss_callback(mindformers, monkeypatch):
    """Its package's `__init__` imports `hyper_parallel`, which needs an NPU's MindSpore."""
    name = "mindformers.pynative.callback"
    spec = importlib.util.find_spec(name)
    monkeypatch.setitem(sys.modules, name, importlib.util.module_from_spec(spec))
    return importlib.import_module(f"{name}.loss_callback").LossCallback()


def test_the_pynative_trainers_callback(loss_callback, tmp_path):
    import mindspore
    from mindformers.core.lr import LinearWithWarmUpLR
    from mindformers.parallel_core.transformer_config import TransformerConfig

    mindformers_cpu.start(mindspore.PYNATIVE_MODE, use_legacy=False)
    sizes = {"hidden_size": 32, "ffn_hidden_size": 64, "vocab_size": 64, "seq_length": 8}
    config = TransformerConfig(num_layers=1, num_attention_heads=4, **sizes)
    given = {
        "model": SimpleNamespace(get_gpt_transformer_config=lambda: config),
        "lr_scheduler": LinearWithWarmUpLR(2e-5, total_steps=12, warmup_steps=4),
    }
    state = SimpleNamespace(max_steps=12, loss_scale=1.0, consumed_samples=8, global_batch_size=8)
    for name, stage in [
        ("last", lambda loss, norm: {"loss": loss, "grad_norm": norm}),
        ("no norm", lambda loss, norm: {"loss": loss}),
        ("first", lambda loss, norm: {}),
    ]:
        with logged_to(tmp_path / name):
            for state.global_step, (loss, norm, _) in enumerate(RUN, 1):
                loss_callback.step_time = time.time() - 1
                loss_callback.on_step_end(None, state, **given, **stage(loss, norm))
    reference = saved(tmp_path / "run", plain(RUN))
    found = compared(reference, tmp_path / "last")
    assert (holds(found), found["warnings"], found["compared_steps"]) == ([True] * 5, [], 12)
    assert holds(compared(reference, tmp_path / "no norm")) == [True, True, None, True, True]
    assert "log of the last rank" in invoke("compare-logs", reference, tmp_path / "first").stderr


@pytest.mark.parametrize("logging_steps", [1, 2])
def test_the_real_trainer(tmp_path, logging_steps):
    """It agrees with a job that averages by token, and is told from one that does not."""
    changes = {
        "use_parallel": True,
        "parallel": {"parallel_mode": 1, "full_batch": True},
        "runner_config": {"batch_size": 1, "epochs": 1, "gradient_accumulation_steps": 2},
        "lr_schedule.warmup_steps": 2,
    }
    folder, config = converted_for(tmp_path, changes=changes)
    loader = make_loader(folder, 1, train_config=config, view="transformers")
    rows = [{name: values[0] for name, values in batch.items()} for batch in loader]
    arguments = TrainingArguments(
        tmp_path,
        max_steps=8,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=2,
        train_sampling_strategy="sequential",
        learning_rate=3e-3,
        lr_scheduler_type="constant_with_warmup",
        warmup_steps=2,
        adam_beta2=0.95,
        weight_decay=0.1,
        logging_steps=logging_steps,
        eval_strategy="steps",
        eval_steps=3,
        save_strategy="no",
        use_cpu=True,
    )
    trainer = Trainer(tiny_llama(), arguments, train_dataset=rows, eval_dataset=rows[:1])
    trainer.train()
    trainer.save_state()
    log, output = tmp_path / "trainer_state.json", tmp_path / "replay.jsonl"

    replay(folder, config, tiny_llama(), output, steps=8, averaging="token", mistake_steps=0)
    found = compared(output, log)
    assert (holds(found)[1:], found["compared_steps"]) == ([True] * 4, 8)
    assert found["largest_loss_difference"] < 1e-4
    if logging_steps == 1:
        replay(folder, config, tiny_llama(), output, steps=3)
        assert compared(output, log)["cause"] == "averaging"
