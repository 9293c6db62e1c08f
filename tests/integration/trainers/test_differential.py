"""Sound YAMLs, changed at random. Whatever MindFormers refuses, `doctor` calls a fault."""

import os
import random

import pytest
import yaml

from converters import convert
from converters.checks.doctor.diagnosis import diagnose
from converters.checks.doctor.fixing import fix
from tests.trainers.conftest import JOB
from tools.mindformers_cpu.graph import first_step

pytestmark = pytest.mark.usefixtures("mindformers")

LOADER, DATASET, MODEL = "train_dataset.data_loader.", "train_dataset.", "model.model_config."
COLUMNS = ["input_ids", "labels", "loss_mask", "position_ids", "actual_seq_len", "attention_mask"]
LENGTHS = {"aligned": 24, "shifted": 24, "packed": 2048}
REMOVE = object()
ROUNDS = int(os.environ.get("MINDSHARD_ROUNDS", 40))  # for each target


def mutation(rng, folder):
    def some_columns():
        return (
            rng.choices(COLUMNS, k=rng.randint(1, 5))
            if rng.random() < 0.5
            else COLUMNS[: rng.randint(1, 5)]
        )

    shard = str(folder / "train/part-00000.mindrecord")
    strategy = [[rng.choice([1, 2, 2, 4]), 1]] * rng.randint(1, 5)
    key = rng.choice(["handler", "split", "path", "use_broadcast_data", "novel", "column_names"])
    return rng.choice(
        [
            (LOADER + key, rng.choice([None, False, "x"])),
            (LOADER + "shuffle", rng.choice([True, None, "True", 1])),
            (LOADER + "num_samples", rng.choice([64, -1, "all"])),
            (LOADER + "columns_list", some_columns()),
            (LOADER + "dataset_dir", rng.choice(["", shard, REMOVE])),
            (LOADER + "dataset_files", rng.choice([shard, [shard], ""])),
            (LOADER + "create_compressed_eod_mask", rng.random() < 0.5),
            ("parallel_config.data_parallel", rng.choice([1, 2, 4])),
            ("parallel_config.pipeline_stage", rng.choice([1, 2])),
            ("parallel_config.micro_batch_num", rng.choice([2, 4])),
            ("runner_config.gradient_accumulation_steps", 2),
            ("runner_config.batch_size", rng.choice([1, 2])),
            ("parallel.dataset_strategy", rng.choice([strategy, strategy, "full_batch", REMOVE])),
            ("parallel.full_batch", rng.choice([True, False, REMOVE])),
            ("parallel.parallel_mode", rng.choice([0, 1, 2])),
            ("use_parallel", False),
            (DATASET + "input_columns", some_columns()),
            (DATASET + "construct_args_key", rng.choice([some_columns(), REMOVE])),
            (DATASET + "output_columns", some_columns()),
            (DATASET + "eod_reset", True),
            (DATASET + "drop_remainder", rng.choice([False, None, REMOVE])),
            (DATASET + rng.choice(["prefetch_size", "numa_enable", "seed"]), REMOVE),
            (MODEL + "seq_length", rng.choice([23, 25, 1024, 4096])),
            (MODEL + "use_eod_attn_mask_compression", rng.random() < 0.5),
            (MODEL + "use_flash_attention", rng.random() < 0.5),
        ]
    )


def failure(path):
    """MindFormers' own error, or else what its model could not take."""
    from mindformers.parallel_core.training_graph.transformer.mask_generate import (
        CausalMaskGenerate,
    )
    from mindformers.parallel_core.transformer_config import TransformerConfig

    try:
        step = first_step(path)
        model, is_legacy = step.config.model.model_config, step.config.use_legacy
        packs = bool(model.use_eod_attn_mask_compression)
        if packs and not is_legacy:
            flash = model.get("use_flash_attention", True)
            sizes = {"num_layers": 1, "num_attention_heads": 1, "hidden_size": 8}
            config = TransformerConfig(
                **sizes, use_flash_attention=flash, use_eod_attn_mask_compression=True
            )
            if model.seq_length < 2048:
                CausalMaskGenerate(model.seq_length, config, use_attn_mask_compression=True)
    except (
        ValueError,
        TypeError,
        RuntimeError,
        FileNotFoundError,
        AttributeError,
        IndexError,
    ) as error:
        return repr(error)
    if "input_ids" not in step.arguments:
        return "no input_ids"
    if step.arguments["input_ids"].shape[1] != model.seq_length + is_legacy:
        return "another length"
    if "actual_seq_len" in step.arguments and step.rows_per_micro_batch > 1:
        return "packed rows without offsets"
    return None


@pytest.mark.parametrize("target", LENGTHS)
def test_mindformers_judges_doctor(tmp_path, target):
    folder, path, fixed = tmp_path / "out", tmp_path / "job.yaml", tmp_path / "fixed.yaml"
    path.write_text(JOB.replace("use_legacy: False", f"use_legacy: {target == 'aligned'}"))
    records = [{"prompt": "问", "completion": "答" * (LENGTHS[target] // 2)}] * 70
    settings = {"tokenizer": "demo", "target": target, "seq_length": LENGTHS[target]}
    convert(records, output=folder, train_config=path, **settings)
    assert failure(folder / "train.yaml") is None

    rng, failures, passes = random.Random(target), 0, 0
    for _ in range(ROUNDS):
        config = yaml.safe_load((folder / "train.yaml").read_text())
        changes = [mutation(rng, folder) for _ in range(rng.randint(1, 3))]
        for keys, value in changes:
            *parents, last = keys.split(".")
            section = config
            for parent in parents:
                section = section[parent]
            section.pop(last, None) if value is REMOVE else section.update({last: value})
        path.write_text(yaml.safe_dump(config))
        why, diagnosis = failure(path), diagnose(folder, path)
        if why is None:
            passes += not diagnosis.faults
            continue
        failures += 1
        assert diagnosis.faults, (why, changes)

        diagnosis, written = fix(folder, path, fixed)
        if not written:  # --fix leaves the batch size and the attention kernel to the user
            for finding in diagnosis.findings:
                if "runner_config.batch_size: 1" in finding.fix:
                    config["runner_config"]["batch_size"] = 1
                if "use_flash_attention: true" in finding.fix:
                    config["model"]["model_config"]["use_flash_attention"] = True
            path.write_text(yaml.safe_dump(config))
            diagnosis, written = fix(folder, path, fixed)
        assert written and failure(fixed) is None, (diagnosis, changes)
    assert failures > ROUNDS / 4 and passes > ROUNDS / 10
