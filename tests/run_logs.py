"""Logs in each trainer's form, of a run given as (loss, norm, rate) for each step from 1."""

import json

import numpy as np

from tests.support import invoke

PREFIX = (
    "2025-03-01 10:00:00,123 - mindformers[mindformers/core/callback/callback.py:529] - INFO - "
)


def curve(steps=40, seed=0):
    """Falling and uneven, with a warm-up of four steps."""
    random, done = np.random.default_rng(seed), np.arange(steps)
    loss = 1.5 + 1 / (1 + done / 20) + random.normal(0, 0.15, steps)
    rate = 2e-5 * np.minimum(done / 4, (steps - done) / (steps - 4))
    return np.column_stack([loss, random.uniform(2, 6, steps), rate])


def raised(run, by):
    return run + np.array([by, 0, 0])


def numbered(run, every=1):
    """Step, loss, norm, rate, the next step's rate, and the mean loss since the line before."""
    run = np.asarray(run)
    following = np.append(run[1:, 2], run[-1, 2]).tolist()
    for step in range(every, len(run) + 1, every):
        mean = float(run[step - every : step, 0].mean())
        yield step, *run[step - 1].tolist(), following[step - 1], mean


def graph(run, every=1, per_epoch=16, decimals=3, overflows=()):
    return "".join(
        f"{PREFIX}{{ Epoch:[{(step - 1) // per_epoch + 1:3d}/  3], "
        f"step:[{(step - 1) % per_epoch + 1:5d}/{per_epoch:5d}], loss: {loss:5.{decimals}f}, "
        f"per_step_time: 2775ms, lr: {np.float32(rate)!s}, overflow cond: {step in overflows}, "
        f"loss_scale: 1.0, global_norm: {np.float32([norm])}\n"
        f"{PREFIX}   2.5% |█      | 0.72 samples/s/p  9:59:59 }}\n"
        for step, loss, norm, rate, *_ in numbered(run, every)
    )


def pynative(run, every=1):
    return "".join(
        f"{PREFIX}{{ step:[{step:5d}/{len(run):5d}], consumed_samples: {8 * step}, "
        f"global_batch_size: 8, loss: {loss:10.6f}, per_step_time:  13570ms, "
        f"load_balancing_loss:   1.093977, lr: {following:10.6e}, grad_norm: {norm:10.6f} }}\n"
        for step, loss, norm, _, following, _ in numbered(run, every)
    )


def megatron(run, every=1):
    return "".join(
        f" [2025-04-13 23:41:12] iteration {step:8d}/{len(run):8d} | consumed samples: 160 | "
        f"elapsed time per iteration (ms): 1147.6 | learning rate: {following:.3E} | "
        f"global batch size:    16 |{f' lm loss: {mean:.6E} |' * (mean > 0)} "
        f"load_balancing_loss: 1.0E+00 | loss scale: 1.0 | grad norm: {norm:.3f} | "
        "number of skipped iterations:   0 | number of nan iterations:   0 |\n"
        f" validation loss at iteration {step} | lm loss value: 9.0E+00 | lm loss PPL: 8.1E+03 |\n"
        for step, _, norm, _, following, mean in numbered(run, every)
    )


def history(run, every):
    for step, _, norm, rate, _, mean in numbered(run, every):
        yield {"epoch": 0.1, "grad_norm": norm, "learning_rate": rate, "loss": mean, "step": step}
        yield {"epoch": 0.1, "eval_loss": 9.0, "step": step}


def trainer_state(run, every=1):
    state = {"epoch": 1.0, "global_step": len(run), "log_history": [*history(run, every)]}
    return json.dumps(state | {"stateful_callbacks": {"TrainerControl": {"args": {}}}}, indent=2)


def as_lines(entries):
    return "".join(f"{json.dumps(entry)}\n" for entry in entries)


def llama_factory(run, every=1):
    return as_lines(
        entry
        for step, _, _, rate, _, mean in numbered(run, every)
        for entry in (
            {"current_steps": step, "total_steps": len(run), "loss": round(mean, 4), "lr": rate},
            {"current_steps": step, "total_steps": len(run), "loss": None, "eval_loss": 9.0},
        )
    )


def swift(run, every=1):
    lines = [
        {"loss": round(mean, 8), "grad_norm": round(norm, 8), "learning_rate": round(rate, 8)}
        | {"epoch": 0.1, "global_step/max_steps": f"{step}/{len(run)}"}
        for step, _, norm, rate, _, mean in numbered(run, every)
    ]
    return as_lines([*lines, {"global_step": len(run), "log_history": [*history(run, every)]}])


def plain(run, every=1):
    return as_lines(
        {"step": step, "loss": loss, "grad_norm": norm, "lr": rate}
        for step, loss, norm, rate, *_ in numbered(run, every)
    )


def saved(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def compared(first, second, *options):
    """The command's JSON. Its exit status must say the same."""
    result = invoke("compare-logs", first, second, "--json", *options)
    assert result.exit_code in (0, 1), result.stderr
    found = json.loads(result.stdout)
    assert (result.exit_code == 0) == found["agree"] == (found["first_difference"] is None)
    return found
