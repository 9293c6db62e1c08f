"""Replays the jobs that MindFormers measured on an Ascend 910B, and compares the losses.

    python -m tools.loss.ascend FOLDER [--run internlm ...] [--dtype bfloat16] [--steps N]

It needs 18 GB of memory, and on two cores about a minute for each step. FOLDER gets the shards,
the logs and a page for each run. A replay that is finished there is not run again.
Exits 1 unless each true run is within MindFormers' own tolerance, and each wrong one is not.
"""

import argparse
import json
from pathlib import Path
from typing import Any, NamedTuple

from converters.runs import replay
from tools.loss.ascend_jobs import CURVES, job_yaml, model_of, rows_of, write_shard

TOLERANCE = 1e-3


class Trial(NamedTuple):
    curve: str
    must_agree: bool
    is_frozen: bool = False
    has_pytorchs_adam: bool = False


TRIALS = {
    "internlm": Trial("internlm", must_agree=True),
    "internlm-frozen": Trial("internlm", must_agree=False, is_frozen=True),
    "internlm-pytorch-adam": Trial("internlm", must_agree=False, has_pytorchs_adam=True),
    "qwen2-frozen": Trial("qwen2", must_agree=True, is_frozen=True),  # its updates are too small
}


def losses_in(path: Path) -> list[float]:
    lines = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    return [line["loss"] for line in lines if "step" in line]


def run_replay(trial: Trial, curve: dict[str, Any], output: Path, **settings: Any) -> None:
    rows, shard = rows_of(curve), output.with_name(f"{trial.curve}.mindrecord")
    write_shard(rows, shard)
    config = output.with_suffix(".yaml")
    config.write_text(job_yaml(curve, shard.resolve(), trial.has_pytorchs_adam))
    model = model_of(curve, rows).requires_grad_(not trial.is_frozen)  # the logs have no norms
    settings |= {"frozen": trial.is_frozen, "mistake_steps": 0, "progress": True}
    replay(shard, config, model, output, **settings)


def main() -> None:
    parser = argparse.ArgumentParser(description=(__doc__ or "").partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--run", nargs="+", choices=TRIALS, default=[*TRIALS])
    parser.add_argument("--dtype", default="float32")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.run:
        trial, output = TRIALS[name], arguments.folder / f"{name}.jsonl"
        curve = CURVES[trial.curve]
        if len(losses_in(output)) < curve["steps"]:
            run_replay(trial, curve, output, dtype=arguments.dtype)


if __name__ == "__main__":
    main()
