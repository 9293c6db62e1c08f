"""--train-config and doctor --fix, as a user meets them."""

import json
import shutil

import pytest
import yaml

from converters import MindshardError, belle, convert
from converters.checks.doctor.diagnosis import diagnose
from converters.checks.doctor.fixing import fix
from converters.pipeline.reshard import reshard
from tests.support import DEMO_MODEL, SAMPLE, chat, invoke, write_jsonl

LEGACY = ("use_legacy: False", "use_legacy: True", "PackingHandler", "AlpacaInstructDataHandler")
PYNATIVE = """\
training: {seed: 7, local_batch_size: 4}
train_dataset:
  dataloader: {type: HFDataLoader, shuffle: true, create_compressed_eod_mask: true}
  num_parallel_workers: 1
model: {model_type: qwen3, seq_length: 2048}
"""


def finished(result):
    return yaml.safe_load((result.folder / "train.yaml").read_text())


def test_one_command_gives_a_finished_yaml(job, tmp_path):
    path, out = job(), tmp_path / "out"
    before = path.read_text()
    result = invoke(
        "convert", SAMPLE, "--tokenizer", "demo", "--train-config", path, "--output", out
    )
    assert result.exit_code == 0 and path.read_text() == before
    assert "model.model_config.pad_token_id: 0 (was not set)" in result.stderr
    recipe = json.loads((out / "manifest.json").read_bytes())["recipe"]
    assert (recipe["target"], recipe["seq_length"], recipe["seed"]) == ("packed", 2048, 42)

    text = (out / "train.yaml").read_text()
    assert yaml.safe_load(text)["train_dataset"]["data_loader"] == {
        "type": "MindDataset",
        "dataset_dir": str(out / "train"),
        "shuffle": False,
    }
    for kept in (
        "# My job.\nseed: 42\nrun_mode: 'finetune'\nuse_parallel: True\n",
        "{type: AdamW, eps: 1.e-8}  # small\n",
        "\n\n  # About the workers.\n  num_parallel_workers: 1\n",
        "dataset_config: *train_dataset\n",
        "data_parallel: &dp 2  # cards\n",
        f"dataset_strategy: [{', '.join(['[*dp, 1]'] * 5)}]",
        "# one for each column\n",
    ):
        assert kept in text
    assert invoke("verify", out).exit_code == diagnose(out, out / "train.yaml").faults == 0


def test_flags_override_the_yaml_and_aliases_of_the_length_follow(job, converted):
    path = job(*LEGACY, 'compute_dtype: "bfloat16"', "seq_length: &n 64\n    max_length: *n")
    config = finished(converted(SAMPLE, train_config=path, seq_length=96, seed=5, target="shifted"))
    assert config["model"]["model_config"] == {
        "seq_length": 96,
        "max_length": 96,
        "pad_token_id": 0,
        "input_sliced_sig": True,
    }
    assert config["seed"] == config["train_dataset"]["seed"] == 5


def test_a_pad_id_that_is_an_alias_leaves_its_anchor_alone(job, converted):
    path = job(*LEGACY, 'compute_dtype: "bfloat16"', "eos_token_id: &e 2\n    pad_token_id: *e")
    model = finished(converted(SAMPLE, train_config=path))["model"]["model_config"]
    assert (model["eos_token_id"], model["pad_token_id"]) == (2, 0)


@pytest.mark.parametrize(
    ("replacements", "why"),
    [
        (("batch_size: 1", "batch_size: 2"), "no row offsets"),
        (("seq_length: 2048", "seq_length: 512"), "at least 2048"),
    ],
)
def test_a_job_that_cannot_pack_says_why(job, converted, replacements, why):
    settings = {"train_config": job(*replacements), "seq_length": None}
    manifest = converted(SAMPLE, **settings).manifest
    assert manifest.recipe.target == "shifted" and why in manifest.warnings[0]
    with pytest.raises(MindshardError, match=why):
        converted(SAMPLE, target="packed", **settings)


def test_what_the_model_cannot_take_is_refused(job, converted):
    with pytest.raises(MindshardError, match=r"does not shift its labels\. Convert with --target"):
        converted(SAMPLE, train_config=job(), target="aligned")
    with pytest.raises(MindshardError, match="its model has 100 ids"):
        converted(SAMPLE, train_config=job('compute_dtype: "bfloat16"', "vocab_size: 100"))
    with pytest.raises(MindshardError, match="would also change name"):  # a number in YAML 1.2
        converted(SAMPLE, train_config=job("# My job.", "name: +09"))


@pytest.mark.parametrize(
    "replacements",
    [
        ("parallel_config:", "eval_dataset: {<<: *train_dataset}\nparallel_config:"),
        ("parallel_config:", "eval_dataset:\n  <<: *train_dataset\n  seed: 1\nparallel_config:"),
        ("dataset_config: *train_dataset", "dataset_config: {<<: [*train_dataset]}"),
        (
            "train_dataset: &train_dataset",
            "shared: &shared {output_columns: [a]}\ntrain_dataset: &train_dataset\n  <<: *shared",
        ),
    ],
)
@pytest.mark.parametrize("do_eval", [False, True])
def test_a_merge_key_is_finished_like_its_values_written_out(job, tmp_path, replacements, do_eval):
    removed = ("  numa_enable", "  output_columns: [input_ids]\n  numa_enable")
    merged = job(*LEGACY, "# My job.", f"do_eval: {do_eval}", *removed, *replacements)
    content = json.loads(json.dumps(yaml.safe_load(merged.read_text())))
    if "dataset_config: *train_dataset" in merged.read_text():
        content["train_dataset_task"]["dataset_config"] = content["train_dataset"]
    plain, out = tmp_path / "plain.yaml", tmp_path / "out"
    plain.write_text(yaml.safe_dump(content))
    settings = {"tokenizer": "demo", "seq_length": 96, "validation": 4, "overwrite": True}
    texts = []
    for path in (plain, merged):
        convert(SAMPLE, output=out, train_config=path, **settings)
        texts.append((out / "train.yaml").read_text())
    assert yaml.safe_load(texts[1]) == yaml.safe_load(texts[0])
    assert "`<<` written out" in texts[1] and "data_parallel: &dp 2  # cards" in texts[1]
    assert diagnose(out, out / "train.yaml").faults == 0


def test_the_pynative_trainer_packs_at_any_batch_size(converted, tmp_path):
    (tmp_path / "job.yaml").write_text(PYNATIVE)
    result = converted(SAMPLE, train_config=tmp_path / "job.yaml", seq_length=None, shards=2)
    loader = finished(result)["train_dataset"]["dataloader"]
    assert (len(loader["dataset_files"]), loader["column_names"][-1]) == (2, "actual_seq_len")
    assert result.manifest.recipe.seed == 7
    assert diagnose(result.folder, result.folder / "train.yaml").findings == []


def test_a_base_config_is_written_out(job, converted, tmp_path):
    job(name="base.yaml")
    (tmp_path / "own.yaml").write_text("base_config: base.yaml\nseed: 3  # mine\n")
    result = converted(SAMPLE, train_config=tmp_path / "own.yaml")
    config = finished(result)
    assert (config["seed"], config["optimizer"]["eps"], "base_config" in config) == (3, 1e-8, False)
    assert "handler" not in config["train_dataset"]["data_loader"]


def test_belle_takes_its_length_from_the_yaml(job, tmp_path):
    output, path = tmp_path / "b.mindrecord", job(*LEGACY, "seq_length: 2048", "seq_length: 80")
    flags = ["--input_glob", SAMPLE, "--model_file", DEMO_MODEL, "--output_file", output]
    assert invoke(*flags, "--train_config", path, command=belle.main).exit_code == 0
    own = tmp_path / "b.mindrecord.train.yaml"
    assert yaml.safe_load(own.read_text())["model"]["model_config"]["seq_length"] == 80
    assert diagnose(output, own).findings == []


def test_only_our_own_train_yaml_goes_with_an_old_set(job, tmp_path):
    out, settings = tmp_path / "out", {"tokenizer": "demo", "overwrite": True}
    convert(SAMPLE, output=out, train_config=job(), **settings)
    with pytest.raises(MindshardError, match="never edited"):
        convert(SAMPLE, output=out, train_config=out / "train.yaml", **settings)
    reshard(out, tmp_path / "moved", shards=2)
    assert diagnose(tmp_path / "moved", tmp_path / "moved/train.yaml").faults == 0
    convert(SAMPLE, output=out, **settings)
    assert not (out / "train.yaml").exists()
    shutil.copy(job(), out / "train.yaml")
    convert(SAMPLE, output=out, **settings)
    assert (out / "train.yaml").read_text() == job().read_text()


def test_doctor_fix(job, converted, tmp_path):
    folder, path, new = converted(SAMPLE, target="shifted").folder, job(), tmp_path / "new.yaml"
    assert invoke("doctor", folder, "--config", path).exit_code == 1
    result = invoke("doctor", folder, "--config", path, "--fix", new)
    assert result.exit_code == 0 and "seq_length: 256" in result.stderr
    assert yaml.safe_load(new.read_text())["seed"] == 42
    with pytest.raises(MindshardError, match="never edited"):
        fix(folder, new, path)
    diagnosis, changes = fix(converted(SAMPLE).folder, path, tmp_path / "no.yaml")
    assert changes is None and not (tmp_path / "no.yaml").exists()
    assert diagnosis.findings[0].fix.startswith("Convert with --target shifted")


@pytest.mark.parametrize(
    ("config", "target", "advice"),
    [
        ({"model_type": "qwen3"}, "aligned", "--target shifted"),
        ({"model_type": "qwen3"}, "packed", None),
        ({"model_type": "baichuan"}, "shifted", "--target aligned"),
        ({"model_type": "t5", "is_encoder_decoder": True}, "aligned", "--target seq2seq"),
        ({"model_type": "llama"}, "aligned", None),
    ],
)
def test_without_a_yaml_the_models_config_judges_the_target(
    converted, tmp_path, config, target, advice
):
    model = shutil.copytree(DEMO_MODEL.parent, tmp_path / "model")
    (model / "config.json").write_text(json.dumps(config))
    warnings = converted(SAMPLE, tokenizer=model, target=target).manifest.warnings
    assert [advice in warning for warning in warnings] == [True] * bool(advice)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (["--seq-length", 64], ["--seq-length 16", "--target packed"]),
        (["--seq-length", 4096, "--target", "packed"], ["--pack-slots 2048"]),
        (["--seq-length", 6], []),
    ],
)
def test_the_summary_foretells_what_would_save_padding(tmp_path, converted, flags, options):
    data = tmp_path / "a.jsonl"
    data.write_text((json.dumps(chat("你好", "再见")) + "\n") * 2000)
    summary = invoke("convert", data, "--tokenizer", "demo", "--output", tmp_path / "o", *flags)
    advice = [line.strip() for line in summary.stderr.splitlines() if "would save" in line]
    assert [" ".join(line.split()[:2]).rstrip(",") for line in advice] == options
    for line, option in zip(advice, options, strict=True):
        words = [*map(str, flags), *option.split()]
        pairs = zip(words[::2], words[1::2], strict=True)
        settings = {k[2:].replace("-", "_"): int(v) if v.isdigit() else v for k, v in pairs}
        assert f"about {converted(data, **settings).manifest.splits['train'].rows:,} rows" in line


def test_a_length_that_cuts_nothing_more_spares_the_held_out_samples_too(tmp_path, converted):
    short = write_jsonl(tmp_path / "a.jsonl", [chat(f"{n}", "a") for n in range(4)])
    long = write_jsonl(tmp_path / "b.jsonl", [chat("q", "a" * 40)])
    sources = [{"path": str(short)}, {"path": str(long), "into": "validation"}]
    (recipe := tmp_path / "r.yaml").write_text(json.dumps({"sources": sources}))
    flags = "--tokenizer", "demo", "--seq-length", 512, "--output", tmp_path / "o"
    summary = invoke("convert", "--recipe", recipe, *flags).stderr
    assert "--seq-length 64, which cuts nothing more" in summary
    cuts = [converted(None, recipe=recipe, seq_length=n).manifest.counts.cut for n in (64, 32)]
    assert cuts == [0, 1]


@pytest.mark.parametrize(("vocab_size", "warns"), [(1280, False), (151936, True)])
def test_a_far_smaller_tokenizer_is_taken_for_another_models(job, tmp_path, vocab_size, warns):
    path = job("    compute_dtype:", f"    vocab_size: {vocab_size}\n    compute_dtype:")
    manifest = convert(SAMPLE, tokenizer="demo", train_config=path, output=tmp_path / "out")
    assert any("The tokenizer has 1,200 ids" in text for text in manifest.warnings) == warns
    findings = diagnose(tmp_path / "out", tmp_path / "out/train.yaml").findings
    assert ("other-tokenizer" in [finding.code for finding in findings]) == warns


def test_after_a_move_the_new_path_is_shown(job, tmp_path):
    convert(SAMPLE, tokenizer="demo", train_config=job(), output=tmp_path / "out")
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    _, changes = fix(moved, moved / "train.yaml", tmp_path / "new.yaml", None)
    was = f'"{moved}/train" (was "{tmp_path}/out/train")'
    assert changes == [f"   train_dataset.data_loader.dataset_dir: {was}"]
