"""Each trap, set in a real YAML or in shards from MindSpore's own writer."""

import json
import shutil

import pytest
import yaml

from converters import belle, convert
from converters.checks.doctor.diagnosis import diagnose
from converters.core.errors import MindshardError
from tests.support import DEMO_MODEL, SAMPLE, invoke

TARGETS = ["aligned", "aligned-qwen", "shifted", "shifted-mask", "packed"]
GRAPH, PYNATIVE, LEGACY = "mindformers.yaml", "mindformers-pynative.yaml", "mindformers-legacy.yaml"
MODEL, DATASET, LOADER = "model.model_config.", "train_dataset.", "train_dataset.data_loader."
FOUR = ["input_ids", "labels", "loss_mask", "position_ids"]
PAD_IS_EOS = {"template": "belle", "pad_id": 2}


def length_for(target):
    """The graph trainer takes no shorter packed rows."""
    return 2048 if target == "packed" else 96


def columns(*names):
    return {DATASET + "input_columns": list(names), DATASET + "construct_args_key": list(names)}


def edited(config, changes, path):
    """`changes` has dotted keys. None removes one."""
    for key, value in changes.items():
        *parents, last = key.split(".")
        section = config
        for parent in parents:
            section = section.setdefault(parent, {})
        section[last] = value
        if value is None:
            del section[last]
    path.write_text(yaml.safe_dump(config))
    return path


def codes(result, severity="fault"):
    assert all(finding.problem and finding.fix for finding in result.findings)
    return {finding.code for finding in result.findings if finding.severity == severity}


@pytest.fixture
def ours(converted, tmp_path):
    """Converts the sample, and examines it with an edited copy of a saved YAML."""

    def run(target="aligned", name=GRAPH, changes=None, spoil=None, **settings):
        length = length_for(target)
        folder = converted(SAMPLE, target=target, seq_length=length, shards=3, **settings).folder
        config = yaml.safe_load((folder / name).read_text())
        changes = (spoil(folder) if spoil else None) or changes or {}
        return diagnose(folder, edited(config, changes, tmp_path / "job.yaml"))

    return run


@pytest.mark.parametrize("settings", [{}, PAD_IS_EOS, {"template": "baichuan2"}], ids=str)
@pytest.mark.parametrize("target", TARGETS)
def test_no_alarm_on_our_outputs(converted, target, settings):
    length = length_for(target)
    result = converted(SAMPLE, target=target, seq_length=length, shards=3, seed=5, **settings)
    configs = list(result.folder.glob("mindformers*.yaml"))
    assert configs
    for config in configs:
        for path in ("", "train", "train/part-00001.mindrecord"):
            diagnosis = diagnose(result.folder / path, config)
            assert (diagnosis.findings, diagnosis.not_checked) == ([], [])
            assert diagnosis.rows == len(result.rows)


@pytest.mark.parametrize(
    "settings",
    [
        {"target": "seq2seq", "target_length": 32},
        {"padding": "random"},
        {"target": "packed", "pack_split": True},
        {"validation": 4},
    ],
)
def test_no_alarm_on_our_rarer_outputs(converted, settings):
    result = converted(SAMPLE, seq_length=length_for(settings.get("target")), **settings)
    for split in result.manifest.splits:
        assert diagnose(result.folder, result.folder / GRAPH, split).findings == []


@pytest.mark.parametrize(("name", "parts"), [("b.mindrecord", 1), ("b.mindrecord", 12), ("b", 2)])
def test_no_alarm_on_flat_sets_that_share_a_folder(tmp_path, name, parts):
    convert(SAMPLE, output=tmp_path / "other.mindrecord", tokenizer="demo", flat=True)
    arguments = ["--input_glob", SAMPLE, "--model_file", DEMO_MODEL, "--file_partition", parts]
    assert invoke(*arguments, "--output_file", tmp_path / name, command=belle.main).exit_code == 0
    assert diagnose(tmp_path / name, tmp_path / f"{name}.mindformers.yaml").findings == []


@pytest.mark.parametrize(
    ("target", "name", "changes", "expected"),
    [
        ("aligned", GRAPH, {MODEL + "seq_length": 97}, {"row-length"}),
        ("aligned", GRAPH, {MODEL + "seq_length": 200, MODEL + "is_dynamic": True}, set()),
        ("shifted", PYNATIVE, {"model.seq_length": 95}, {"row-length"}),
        ("shifted", LEGACY, {MODEL + "input_sliced_sig": None}, {"double-shift", "row-length"}),
        (
            "shifted",
            LEGACY,
            {MODEL + "input_sliced_sig": None, MODEL + "seq_length": 95},
            {"double-shift"},
        ),
        ("shifted", LEGACY, {MODEL + "input_sliced_sig": None, MODEL + "type": "ChatGLM2"}, set()),
        ("aligned", GRAPH, {"use_legacy": False, MODEL + "seq_length": 97}, {"no-shift"}),
        ("aligned", GRAPH, {"model.arch.type": "ChatGLM2"}, {"no-shift", "row-length"}),
        ("aligned", GRAPH, {MODEL + "input_sliced_sig": True}, {"no-shift", "row-length"}),
        ("aligned", GRAPH, {DATASET + "input_columns": ["labels", "input_ids"]}, {"column-order"}),
        ("aligned", GRAPH, columns("labels", "input_ids"), set()),
        ("aligned", GRAPH, columns("input_ids"), {"labels-unused"}),
        ("aligned-qwen", GRAPH, columns("input_ids", "labels"), {"missing-column"}),
        (
            "aligned-qwen",
            GRAPH,
            columns("input_ids", "target_ids"),
            {"column-order", "labels-unused"},
        ),
        (
            "aligned-qwen",
            GRAPH,
            {DATASET + "construct_args_key": ["input_ids", "labels", "attention_mask"]},
            {"attention-mask"},
        ),
        ("shifted", PYNATIVE, {DATASET + "dataloader.column_names": FOUR[:1]}, {"labels-unused"}),
        ("shifted", GRAPH, columns("input_ids", "labels"), {"dataset-strategy"}),
        ("aligned", GRAPH, {LOADER + "dataset_dir": ""}, {"files-not-named"}),
        ("shifted", GRAPH, {"parallel_config.data_parallel": 4}, {"dataset-strategy"}),
        ("shifted", LEGACY, {MODEL + "type": "Baichuan7BV2"}, {"double-shift", "row-length"}),
        ("aligned", GRAPH, {MODEL + "type": "GPT2Config"}, {"model"}),
        ("aligned", GRAPH, {MODEL + "vocab_size": 300}, {"vocabulary"}),
        ("aligned", GRAPH, {MODEL + "ignore_token_id": -1}, {"ignore-label"}),
        ("aligned", GRAPH, {DATASET + "eod_reset": True}, {"eod-reset"}),
        ("aligned", GRAPH, {LOADER + "type": "HFDataLoader"}, {"loader-type"}),
        ("aligned", GRAPH, {LOADER + "dataset_dir": "gone"}, {"files-not-found"}),
        ("packed", GRAPH, {LOADER + "create_compressed_eod_mask": True}, {"loader-keys"}),
        ("packed", GRAPH, {"runner_config.batch_size": 2}, {"packing-batch"}),
        (
            "packed",
            GRAPH,
            {"parallel": None, "parallel_config.data_parallel": 2},
            {"packing-batch"},
        ),
        ("packed", GRAPH, {MODEL + "use_eod_attn_mask_compression": None}, {"packing-switch"}),
        ("packed", PYNATIVE, {"model.use_flash_attention": False}, {"packing-switch"}),
        ("shifted", PYNATIVE, {"model.use_eod_attn_mask_compression": True}, {"packing-switch"}),
        ("packed", PYNATIVE, {DATASET + "dataloader.column_names": FOUR}, {"packing-unused"}),
        (
            "packed",
            PYNATIVE,
            {DATASET + "dataloader.column_names": ["actual_seq_len", *FOUR]},
            {"packing-order"},
        ),
    ],
)
def test_faults_in_the_yaml(ours, target, name, changes, expected):
    assert codes(ours(target, name, changes)) == expected


@pytest.mark.parametrize(
    ("target", "changes", "expected"),
    [
        ("aligned", {DATASET + "num_parallel_workers": 10_000}, "workers"),
        ("aligned", {"seed": 42}, "seed"),
        ("aligned-qwen", {DATASET + "construct_args_key": None}, "implicit-arguments"),
        ("shifted", {DATASET + "construct_args_key": None}, "implicit-arguments"),
        ("aligned", {"runner_config.batch_size": 25}, "too-few-rows"),
    ],
)
def test_warnings(ours, target, changes, expected):
    result = ours(target, GRAPH, changes)
    assert (codes(result), codes(result, "warning")) == (set(), {expected})


@pytest.mark.parametrize(
    ("target", "is_harmful"), [("aligned", True), ("shifted", True), ("packed", False)]
)
def test_eos_between_turns_as_the_pad_id(ours, target, is_harmful):
    result = ours(target, GRAPH, {MODEL + "pad_token_id": 2}, **PAD_IS_EOS)
    assert codes(result) == ({"pad-in-text"} if is_harmful else set())


@pytest.mark.parametrize("stray", ["val/x.mindrecord", ".tmp/x.mindrecord3", "._x.mindrecord"])
def test_stray_files(ours, stray):
    def spoil(folder):
        (folder / "train" / stray).parent.mkdir(exist_ok=True)
        (folder / "train" / stray).touch()
        (folder / "train/part-00000.mindrecord.idx").touch()

    [finding] = ours(spoil=spoil).findings
    assert (finding.code, stray in finding.problem) == ("stray-files", True)


@pytest.mark.parametrize(
    ("key", "names", "faults", "warnings"),
    [
        ("dataset_dir", "part-00001.mindrecord", set(), set()),
        ("dataset_files", "part-00001.mindrecord", set(), set()),
        ("dataset_dir", "*.mindrecord", {"files-not-found"}, set()),
        ("dataset_files", "", {"files-not-found"}, set()),
        ("dataset_files", [0], {"files-not-found"}, set()),
        ("dataset_files", [0, 1, 2, 1], {"stray-files"}, set()),
        ("dataset_files", [2, 1, 0], set(), {"file-order"}),
    ],
)
def test_ways_to_name_the_files(ours, key, names, faults, warnings):
    def point(folder):
        if isinstance(names, str):
            value = str(folder / "train" / names)
        else:
            value = [str(folder / f"train/part-0000{n}.mindrecord") for n in names]
        return {LOADER + "dataset_dir": None} | {LOADER + key: value}

    result = ours(spoil=point)
    assert (codes(result), codes(result, "warning")) == (faults, warnings)


def test_pynative_takes_a_folder_in_any_order(ours):
    def point(folder):
        return {DATASET + "dataloader.dataset_files": str(folder / "train")}

    assert [finding.code for finding in ours("shifted", PYNATIVE, spoil=point).findings] == [
        "file-order"
    ]


def test_every_damaged_shard_is_a_finding(ours):
    def spoil(folder):
        (folder / "train/part-00000.mindrecord.db").unlink()
        (folder / "train/part-00002.mindrecord").write_bytes(b"")

    first, second = ours(spoil=spoil).findings
    assert first.code == second.code == "unreadable-shard"
    assert "part-00000.mindrecord.db: is missing" in first.problem
    assert "part-00002.mindrecord: is cut short" in second.problem


@pytest.mark.parametrize(("mode", "severity"), [(0o600, "warning"), (0o000, "fault")])
def test_file_modes(ours, mode, severity):
    result = ours(spoil=lambda folder: (folder / "train/part-00001.mindrecord.db").chmod(mode))
    assert "file-mode" in codes(result, severity)


def test_base_config_and_the_pretrained_models_config(converted, tmp_path):
    folder = converted(SAMPLE, seq_length=96).folder
    (tmp_path / "config.json").write_text('{"vocab_size": 300, "pad_token_id": null}')
    child = {"base_config": [f"{folder.name}/{GRAPH}"], "pretrained_model_dir": str(tmp_path)}
    job = edited(child, {MODEL + "seq_length": 50}, tmp_path / "job.yaml")
    assert codes(diagnose(folder, job)) == {"row-length", "vocabulary"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no YAML mapping"),
        ("a: [", "not valid"),
        ("seed: 1", "no train_dataset"),
        ("base_config: job.yaml", "leads back to itself"),
        ("base_config: gone.yaml", "cannot be read"),
        ("train_dataset: {data_loader: {}, input_columns: 3}", "input_columns"),
        ("{train_dataset: {dataloader: {}}, model: {seq_length: long}}", "seq_length"),
    ],
)
def test_bad_configuration(tmp_path, text, message):
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(MindshardError, match=message):
        diagnose(tmp_path, tmp_path / "job.yaml")


def test_command(converted, tmp_path):
    folder = converted(SAMPLE).folder
    clean = invoke("doctor", folder, "--config", folder / GRAPH)
    assert (clean.exit_code, clean.stdout) == (0, "")
    assert "No faults" in clean.stderr

    moved = shutil.move(folder, tmp_path / "moved")
    text = invoke("doctor", moved, "--config", moved / GRAPH)
    assert text.exit_code == 1
    assert f'Fix: Set dataset_files: ["{moved}/train/part-00000.mindrecord"]' in text.stdout
    result = invoke("doctor", moved, "--config", moved / GRAPH, "--json")
    [finding] = json.loads(result.stdout)["findings"]
    assert (result.exit_code, finding["code"], finding["severity"]) == (
        1,
        "files-not-found",
        "fault",
    )

    assert invoke("doctor", folder, "--config", moved / GRAPH).exit_code == 2
