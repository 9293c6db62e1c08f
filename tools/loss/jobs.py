"""A small training job, as the content of its YAML."""

import copy
from pathlib import Path
from typing import Any

import yaml

Job = dict[str, Any]

TRAINING: Job = {
    "run_mode": "finetune",
    "use_parallel": False,
    "trainer": {"type": "CausalLanguageModelingTrainer"},
    "micro_batch_interleave_num": 1,
    "runner_config": {"batch_size": 2, "epochs": 7, "sink_mode": True, "sink_size": 1},
    "runner_wrapper": {"type": "MFTrainOneStepCell", "use_clip_grad": True},
    "optimizer": {"type": "AdamW", "betas": [0.9, 0.95], "eps": 1e-8, "weight_decay": 0.1},
    "lr_schedule": {"type": "CosineWithWarmUpLR", "learning_rate": 3e-3, "warmup_ratio": 0.07},
    "parallel_config": {"data_parallel": 1, "pipeline_stage": 1, "micro_batch_num": 1},
}


def on_ranks(ranks: int, micro_batches: int, full_batch: bool = False) -> Job:
    """Changes to a job."""
    return {
        "use_parallel": True,
        "parallel": {"parallel_mode": 1, "full_batch": full_batch},
        "parallel_config": {"data_parallel": ranks},
        "runner_config.gradient_accumulation_steps": micro_batches,
    }


def changed(job: Job, changes: Job) -> Job:
    """Keys are dotted paths. Each value replaces all that was there."""
    job = copy.deepcopy(job)
    for path, value in changes.items():
        *outer, key = path.split(".")
        place = job
        for name in outer:
            place = place.setdefault(name, {})
        place[key] = copy.deepcopy(value)
    return job


def saved(job: Job, path: Path) -> Path:
    path.write_text(yaml.safe_dump(job))
    return path
