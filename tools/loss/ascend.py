"""Replays the jobs that MindFormers measured on an Ascend 910B, and compares the losses.

    python -m tools.loss.ascend FOLDER [--run internlm ...] [--dtype bfloat16]

It needs 18 GB of memory, and on two cores about a minute for each step. FOLDER gets the shards,
the logs and a page for each run. A replay that is there already is not run again
if it is finished, or if it must fail and already does.
Exits 1 unless each true run is within MindFormers' own tolerance, and each wrong one is not.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

from converters.runs import compare_logs, replay
from tools.loss.ascend_jobs import CURVES, job_yaml, model_of, rows_of, write_shard

TOLERANCE = 1e-3


class AscendRun(NamedTuple):
    curve: str
    must_agree: bool
    is_frozen: bool = False
    has_pytorchs_adam: bool = False


RUNS = {
    "internlm": AscendRun("internlm", must_agree=True),
    "internlm-frozen": AscendRun("internlm", must_agree=False, is_frozen=True),
    "internlm-pytorch-adam": AscendRun("internlm", must_agree=False, has_pytorchs_adam=True),
    "qwen2-frozen": AscendRun("qwen2", must_agree=True, is_frozen=True),  # its updates are tiny
}


def finished_steps(path: Path) -> int:
    lines = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    return sum("step" in line for line in lines)


def run_replay(run: AscendRun, curve: dict[str, Any], output: Path, **settings: Any) -> None:
    rows, shard = rows_of(curve), output.with_name(f"{run.curve}.mindrecord")
    write_shard(rows, shard)
    config = output.with_suffix(".yaml")
    config.write_text(job_yaml(curve, shard.resolve(), run.has_pytorchs_adam))
    model = model_of(curve, rows).requires_grad_(not run.is_frozen)  # the logs have no norms
    settings |= {"frozen": run.is_frozen, "mistake_steps": 0, "progress": True}
    replay(shard, config, model, output, **settings)


def largest_difference(curve: dict[str, Any], replayed: Path) -> tuple[float, int]:
    """From the 910B's losses, with the number of steps that were compared."""
    log = replayed.with_suffix(".910b.jsonl")
    lines = ({"step": step, "loss": loss} for step, loss in enumerate(curve["losses"], 1))
    log.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    comparison = compare_logs(replayed, log, replayed.with_suffix(".html"))
    assert comparison.largest_loss_difference is not None
    return comparison.largest_loss_difference, comparison.compared_steps


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--run", nargs="+", choices=RUNS, default=[*RUNS])
    parser.add_argument("--dtype", default="float32")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    is_as_expected = True
    for name in arguments.run:
        run, output = RUNS[name], arguments.folder / f"{name}.jsonl"
        curve, done = CURVES[run.curve], finished_steps(output)
        has_failed = done and largest_difference(curve, output)[0] > TOLERANCE
        if done < curve["steps"] and (run.must_agree or not has_failed):
            run_replay(run, curve, output, dtype=arguments.dtype)
        difference, steps = largest_difference(curve, output)
        is_as_expected &= (difference <= TOLERANCE) == run.must_agree
        wanted = "within" if run.must_agree else "outside"
        print(f"{name}: differs by {difference:.1e} in {steps} steps; must be {wanted} {TOLERANCE}")
    sys.exit(0 if is_as_expected else 1)


if __name__ == "__main__":
    main()
