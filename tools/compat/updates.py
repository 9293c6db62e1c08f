"""Judges the optimisers and the schedule that MindFormers 2.1 lacks, in MindFormers 1.3."""

import sys
from importlib import import_module
from pathlib import Path

import mindspore
import numpy as np

from converters import convert
from converters.core.files.typed_yaml import parse_yaml
from converters.runs import read_job
from tools import mindformers_cpu
from tools.loss.jobs import TRAINING, Job, changed, saved
from tools.loss.updates import LLAMA, graph_gaps, mindformers_rates

WORK = Path("updates").absolute()
# The wheel lacks these. The first is in the branch r1.3.0, and the second in r1.5.0.
RESEARCH = {"AdamWeightDecayX": "qwen/optim.py", "MegatronLR": "yizhao/yizhao_scheduler.py"}
OPTIMIZERS = ("AdamW", "FP32StateAdamWeightDecay", "FusedAdamWeightDecay", "AdamWeightDecayX")
TOLERANCES = {"float32": 1e-4, "float16": 1e-2}  # a rounding can fall on either side
SCHEDULES = {
    "CosineWithWarmUpLR": {},
    "polynomial": {},
    "ConstantWarmUpLR": {},
    "MegatronLR": {"decay_ratio": 0.8},
}


def missing_classes(checkouts: list[Path]) -> set[str]:
    """Imports the others, which registers them."""
    missing = set(RESEARCH)
    for name, file in RESEARCH.items():
        paths = [path for checkout in checkouts if (path := checkout / "research" / file).is_file()]
        if paths:
            sys.path.append(str(paths[0].parent))
            import_module(paths[0].stem)
            missing.remove(name)
        else:
            print(f"not run: {name}, which needs a checkout with research/{file}")
    return missing


def judge_optimizer(job: Job, name: str) -> None:
    job = changed(job, {"optimizer": {"type": name, "weight_decay": 0.1}})
    for dtype, tolerance in TOLERANCES.items():
        changes = {"model.model_config.param_init_type": dtype}
        path = saved(changed(job, changes), WORK / "job.yaml")
        gaps = graph_gaps(WORK / "set", path)
        if not (gaps.weights <= tolerance and gaps.grad_norm <= 1e-5 and gaps.lr <= 1e-6):
            sys.exit(f"{name} on {dtype} weights differs: {gaps}")
        print(f"ok: {name} on {dtype} weights, within {gaps.weights:.1e} of their way")
    other = "FusedAdamWeightDecay" if name == "AdamW" else "AdamW"
    ours = saved(changed(job, {"optimizer.type": other}), WORK / "other.yaml")
    gap = graph_gaps(WORK / "set", ours, saved(job, path)).weights
    if not gap > 100 * TOLERANCES["float32"]:
        sys.exit(f"The check cannot tell {name} from {other}: {gap}")
    print(f"ok: {name} differs from {other} by {gap:.2f}")


def judge_schedule(job: Job, name: str) -> None:
    keys = job["lr_schedule"] | SCHEDULES[name] | {"type": name, "lr_end": 1e-4}
    path = saved(job | {"lr_schedule": keys}, WORK / "job.yaml")
    steps, theirs = read_job(WORK / "set", path), mindformers_rates(path)
    ours = [steps.learning_rate(step) for step in range(1, steps.total_steps + 1)]
    np.testing.assert_allclose(np.array(ours), theirs, rtol=0, atol=1e-6 * max(theirs))
    print(f"ok: {name} has the same rate in all {len(ours)} steps")


def main(checkouts: list[Path]) -> None:
    mindformers_cpu.prepare(WORK)
    mindspore.set_context(mode=mindspore.GRAPH_MODE, device_target="CPU")
    records = [{"prompt": str(n), "completion": "好"} for n in range(25)]
    convert(records, output=WORK / "set", tokenizer="demo", seq_length=96, overwrite=True)
    job = TRAINING | parse_yaml(WORK / "set/mindformers.yaml") | {"model": LLAMA}
    job["train_dataset"] |= {"prefetch_size": 1, "numa_enable": False}  # 1.3 has no defaults
    missing = missing_classes(checkouts)
    for judge, names in ((judge_schedule, SCHEDULES), (judge_optimizer, OPTIMIZERS)):
        for name in names:
            if name not in missing:
                judge(job, name)


if __name__ == "__main__":
    main([*map(Path, sys.argv[1:])])
