"""`replay` against plain transformers loops, which read their rows through `make_loader`."""

import json
import runpy
import signal
import subprocess
import sys
from itertools import count, islice

import numpy as np
import pytest
import torch
from transformers import (
    AutoModelForCausalLM,
    BertConfig,
    BertForMaskedLM,
    Gemma2Config,
    GPT2Config,
    Qwen3Config,
    Qwen3MoeConfig,
)

from converters import MindshardError
from converters.readers import open_shards
from converters.readers.pytorch import make_loader
from converters.runs import make_optimizer, read_job, replay
from converters.runs.replaying import scorer
from tests.integration.runs.tiny import tiny_llama
from tests.jobs import (
    LEGACY,
    MCORE,
    PYNATIVE,
    TINY,
    briefly_packed_for,
    converted_for,
    edited,
    on_ranks,
)
from tests.support import ROOT, invoke, torchrun, write_foreign

pytestmark = pytest.mark.long

PACKED = {"model.seq_length": 160, "model.use_eod_attn_mask_compression": True}


def figures(result):
    return np.array([(step.loss, step.grad_norm) for step in result.steps])


def replayed(folder, config, model=None, steps=14, **settings):
    model = tiny_llama() if model is None else model
    return replay(folder, config, model, steps=steps, mistake_steps=0, **settings)


def plain_loop(folder, config, model=None, steps=14, rate=3e-3):
    """For one rank and one micro-batch of two rows. 14 steps reach into the second epoch."""
    model = tiny_llama() if model is None else model
    weights = list(model.parameters())
    groups = [
        {"params": [w for w in weights if w.ndim > 1], "weight_decay": 0.1},
        {"params": [w for w in weights if w.ndim == 1], "weight_decay": 0.0},
    ]
    optimizer, found = torch.optim.AdamW(groups, rate, (0.9, 0.95)), []
    loader = make_loader(folder, 2, train_config=config, view="transformers")

    def batches():
        for epoch in count():
            loader.set_epoch(epoch)
            yield from loader

    for batch in islice(batches(), steps):
        loss = model(**batch).loss
        loss.backward()
        found.append((loss.item(), torch.nn.utils.clip_grad_norm_(weights, 1.0).item()))
        optimizer.step()
        optimizer.zero_grad()
    return np.array(found)


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    return converted_for(tmp_path_factory.mktemp("usual"))


@pytest.mark.parametrize(
    ("job", "changes", "settings"),
    [
        (LEGACY, {}, {}),
        (LEGACY, {}, {"target": "shifted", "seq_length": 24}),
        (LEGACY, {}, {"padding": "random", "shards": 2}),
        (LEGACY, {}, {"template": "belle", "pad_id": 2}),
        (LEGACY, {}, {"data": [{"text": "春天来了。" * n} for n in range(9, 40)]}),
        (LEGACY, MCORE, {}),
        (LEGACY, MCORE, {"target": "shifted-mask"}),
        (PYNATIVE, {}, {}),
        (PYNATIVE, PACKED, {}),
        (PYNATIVE, PACKED, {"pack_split": True}),
    ],
    ids=[
        *("aligned", "cut", "left padding", "pad is eos", "documents", "mcore", "dense mask"),
        *("pynative", "packed", "split packs"),
    ],
)
def test_every_causal_layout_trains_as_a_plain_loop_does(tmp_path, job, changes, settings):
    make = briefly_packed_for if changes is PACKED else converted_for
    folder, config = make(tmp_path, job, changes, **settings)
    result = replayed(folder, config)
    is_too_short = ["fault packing-length" in limit.text for limit in result.heading.limits]
    assert is_too_short == [True] * (changes is PACKED)
    assert figures(result) == pytest.approx(plain_loop(folder, config), rel=2e-4)


def test_another_converters_shards(usual, tmp_path):
    folder, config = usual
    rows = [{"ids": row["input_ids"], "answers": row["labels"]} for row in open_shards(folder)]
    foreign = write_foreign(tmp_path / "old.mindrecord", rows)
    dataset = {
        "train_dataset.data_loader.dataset_dir": str(foreign),
        "train_dataset.input_columns": ["ids", "answers"],
    }
    result = replayed(foreign, edited(config, dataset))
    assert figures(result) == pytest.approx(plain_loop(folder, config), rel=2e-4)


class OwnModel(torch.nn.Module):
    """No model of transformers. Like Baichuan2's, its head divides each row by its norm."""

    class Head(torch.nn.Linear):
        def forward(self, states):
            return states @ torch.nn.functional.normalize(self.weight).T

    def __init__(self):
        super().__init__()
        self.body = tiny_llama().model
        self.lm_head = self.Head(32, TINY["vocab_size"], bias=False)

    def forward(self, input_ids):
        return self.lm_head(self.body(input_ids).last_hidden_state)


def own_model_in_transformers():
    own, model = OwnModel(), tiny_llama()
    model.model, model.lm_head = own.body, own.lm_head
    return model


def of_config(config):
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(config)


SMALL = TINY | {"initializer_range": 0.2, "num_key_value_heads": 2, "head_dim": 8}


@pytest.mark.parametrize(
    ("build", "build_reference"),
    [
        (lambda: tiny_llama(tie_word_embeddings=True), None),
        (lambda: of_config(Gemma2Config(**SMALL, final_logit_softcapping=2.0)), None),
        (OwnModel, own_model_in_transformers),
    ],
    ids=["tied", "capped logits", "own"],
)
def test_the_loss_in_pieces_is_the_models_own(usual, monkeypatch, build, build_reference):
    monkeypatch.setattr(scorer, "_LOGITS_AT_ONCE", 7 * TINY["vocab_size"])
    expected = plain_loop(*usual, (build_reference or build)(), steps=5)
    assert figures(replayed(*usual, build(), steps=5)) == pytest.approx(expected, rel=2e-4)


def test_no_more_logits_are_made_at_once_than_a_piece(usual, monkeypatch):
    monkeypatch.setattr(scorer, "_LOGITS_AT_ONCE", 7 * TINY["vocab_size"])
    model, sizes = tiny_llama(), []
    model.lm_head.register_forward_hook(lambda _, __, logits: sizes.append(logits.numel()))
    replayed(*usual, model, steps=2)
    assert max(sizes) == 7 * TINY["vocab_size"]


def test_frozen_with_one_layer(usual, tmp_path):
    model = of_config(Qwen3Config(**SMALL))
    model.save_pretrained(tmp_path)
    by_folder = replayed(*usual, tmp_path, steps=4, frozen=True, layers=1)
    built = replayed(*usual, of_config(Qwen3Config(**SMALL)), steps=4, frozen=True, layers=1)
    model.model.layers = model.model.layers[:1]
    expected = plain_loop(*usual, model, steps=4, rate=0.0)
    assert figures(by_folder) == pytest.approx(expected, rel=1e-5) == figures(built)
    assert [step.lr for step in by_folder.steps] == [0] * 4


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [({"dtype": "bfloat16"}, 3e-2), ({"dtype": "float16"}, 4e-3), ({"recompute": True}, 1e-5)],
    ids=str,
)
def test_ways_to_save_memory(usual, settings, tolerance):
    found = figures(replayed(*usual, steps=3, **settings))
    assert found == pytest.approx(plain_loop(*usual, steps=3), rel=tolerance)


def test_trying_the_mistakes_leaves_the_steps_as_they_are(usual):
    result = replay(*usual, tiny_llama(), steps=5)
    assert result.steps == replayed(*usual, steps=5).steps
    causes = {"order", "shift", "prompts-trained", "padding-trained", "optimizer"}
    assert {run.mistake for run in result.mistakes} == causes  # no other could show here


def test_the_pieces_serve_a_loop_of_ones_own(tmp_path):
    folder, config = converted_for(tmp_path, changes=on_ranks(2, 2))
    job, model, losses = read_job(folder, config), tiny_llama(), []
    optimizer = make_optimizer(model, job)
    for step in range(1, 6):
        parts = [batch.loss(model(**batch.inputs).logits) for batch in job.batches(step)]
        sum(parts).backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append((sum(parts).item(), optimizer.grad_norm))
    assert figures(replayed(folder, config, steps=5)) == pytest.approx(np.array(losses), rel=1e-4)


@pytest.mark.parametrize(
    ("changes", "words", "steps", "has_norm"),
    [
        ({"optimizer": {"type": "Muon"}}, "the optimizer Muon", 1, True),
        ({"optimizer": {"type": "Muon"}, "lr_schedule.warmup_steps": 3}, "Muon", 2, True),
        ({"optimizer.amsgrad": True}, "AdamW's key amsgrad", 1, True),
        ({"lr_schedule.type": "CosineAnnealingLR"}, "CosineAnnealingLR", 1, True),
        ({"lr_scale": True}, "lr_scale", 1, True),
        ({"model.model_config.pet_config": {"pet_type": "lora"}}, "LoRA", 1, False),
        ({"moe_config": {"expert_num": 8}}, "the MoE loss", 1, False),
        ({"model.model_config.mtp_depth": 1}, "the MTP loss", 1, False),
        ({"model.model_config.hidden_dropout": 0.1}, "dropout (hidden_dropout)", 4, True),
        ({"model.model_config.num_layers": 32}, "num_layers is 32 there and 2 here", 4, True),
        ({"model.model_config.seq_length": 50}, "The job has the fault", 4, True),
        ({"model.model_config.compute_dtype": "bf16"}, "Pass --dtype bfloat16", 4, True),
        ({"resume_training": True}, "resumes", 4, True),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_followed_is_named_and_gives_no_figure(usual, changes, words, steps, has_norm):
    folder, config = usual
    result = replayed(folder, edited(config, changes), steps=4)
    assert [words in limit.text for limit in result.heading.limits] == [True]
    assert len(result.steps) == result.heading.planned_steps == steps
    loss, norm = plain_loop(folder, config, steps=1)[0]
    assert result.steps[0].loss == pytest.approx(loss, rel=1e-5)
    assert result.steps[0].grad_norm == (pytest.approx(norm, rel=1e-4) if has_norm else None)
    assert len(replayed(folder, edited(config, changes), steps=3, frozen=True).steps) == 3


def test_an_mcore_job_has_the_dropout_and_the_experts_of_its_models_folder(tmp_path):
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 8}
    model = of_config(Qwen3MoeConfig(**SMALL, **experts, attention_dropout=0.5))
    folder, config = converted_for(tmp_path, changes=MCORE)
    result = replayed(folder, config, model)
    codes = [limit.code for limit in result.heading.limits]
    assert codes == ["dropout_not_followed", "extra_loss_not_followed"]
    assert result.heading.loss_name == "lm_loss"
    still = of_config(Qwen3MoeConfig(**SMALL, **experts))
    assert result.steps[0].loss == pytest.approx(plain_loop(folder, config, still, 1)[0, 0])


def test_refusals(usual, tmp_path, model_folder, converted):
    folder, config = usual
    tiny_llama().model.save_pretrained(tmp_path / "headless")
    (remote := tmp_path / "remote").mkdir()
    own_code = {"model_type": "baichuan", "auto_map": {"AutoConfig": "own.Config"}}
    (remote / "config.json").write_text(json.dumps(own_code))
    (notes := tmp_path / "notes.txt").write_text("mine")
    prefixes = edited(config, {"model.model_config.pet_config": {"pet_type": "prefixtuning"}})
    dpo = edited(config, {"train_dataset_task.type": "DPODataset"})
    bert = BertForMaskedLM(BertConfig(**TINY, initializer_range=0.2))
    short = of_config(GPT2Config(**TINY, max_position_embeddings=8))
    two_texts = converted(ROOT / "examples/chat_zh.jsonl", target="seq2seq").folder
    for arguments, settings, words in [
        ((folder, config, tiny_llama(vocab_size=100)), {}, "the model has 100 ids"),
        ((folder, config, tmp_path / "headless"), {}, "lacks 1 weight, such as lm_head"),
        ((folder, config, bert), {}, "looks at later tokens"),
        ((folder, config, short), {}, "cannot take a sequence of"),
        ((folder, config, remote), {}, "never runs that"),
        ((folder, config, tmp_path), {}, "cannot be loaded"),
        ((folder, config, model_folder), {"layers": 3}, "has 2 layers"),
        ((folder, config, model_folder), {"device": "tpu"}, "cannot be used"),
        ((folder, config, model_folder), {"ranks": 2}, "sets data_parallel to 1"),
        ((folder, config, model_folder, notes), {}, "is no replay"),
        ((folder, config, model_folder, tmp_path), {}, "is a folder"),
        ((folder, config, model_folder, ""), {}, "is a folder"),
        ((folder, prefixes, model_folder), {}, "even the first loss"),
        ((folder, dpo, model_folder), {}, "DPO's loss cannot be followed"),
        ((two_texts, config, model_folder), {}, "for a causal model"),
    ]:
        with pytest.raises(MindshardError, match=words):
            replay(*arguments, steps=1, **settings)
    assert notes.read_text() == "mine"


def test_the_wrong_model_does_not_cost_an_earlier_replay(usual, tmp_path):
    replayed(*usual, steps=1, output=tmp_path / "r.jsonl")
    earlier = (tmp_path / "r.jsonl").read_text()
    with pytest.raises(MindshardError, match="the model has 100 ids"):
        replayed(*usual, tiny_llama(vocab_size=100), output=tmp_path / "r.jsonl")
    assert (tmp_path / "r.jsonl").read_text() == earlier


def test_a_mistake_that_cannot_be_run_is_left_out(usual, capsys):
    """MindSpore's shuffle cannot be followed with this seed, but the job does not shuffle."""
    unshuffled = {"seed": 5489, "train_dataset.data_loader.shuffle": False}
    config = edited(usual[1], on_ranks(1, 1, full_batch=True) | unshuffled)
    result = replay(usual[0], config, tiny_llama(), steps=2, progress=True)
    assert figures(result) == pytest.approx(plain_loop(usual[0], config, steps=2), rel=2e-4)
    assert {"order", "shift"} & {run.mistake for run in result.mistakes} == {"shift"}
    assert "Left out a run that shuffles the rows" in capsys.readouterr().err


def test_a_full_gpu_is_an_error_with_a_remedy(usual):
    def run_out(*_):  # stands in for a GPU's allocator
        raise torch.cuda.OutOfMemoryError

    model = tiny_llama()
    model.model.norm.register_full_backward_hook(run_out)
    with pytest.raises(MindshardError, match="--recompute"):
        replayed(*usual, model)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"runner_config.batch_size": 0}, "batch size is 0"),
        (on_ranks(2, 0, full_batch=True), "number of micro-batches is 0"),
        (on_ranks(0, 1) | {"parallel": {"parallel_mode": 0}}, "data_parallel is 0"),
    ],
)
def test_sizes_below_one_are_refused(usual, changes, words):
    with pytest.raises(MindshardError, match=words):
        read_job(usual[0], edited(usual[1], changes))


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def command_for(folder, config, model, output):
    return "replay", folder, "--train-config", config, "--model", model, "--output", output


def test_the_command_writes_a_line_for_each_step(usual, model_folder, tmp_path):
    result = invoke(*command_for(*usual, model_folder, tmp_path / "r.jsonl"), "--steps", 3)
    assert result.exit_code == 0
    assert "Step 2 of 3: loss" in result.stderr
    assert "Wrote 3 steps to" in result.stderr
    steps = [line for line in lines_of(tmp_path / "r.jsonl") if "step" in line]
    assert [(line["step"], line["lr"]) for line in steps] == [(1, 3e-3), (2, 3e-3), (3, 3e-3)]
    found = np.array([(line["loss"], line["grad_norm"]) for line in steps])
    assert found == pytest.approx(plain_loop(*usual, steps=3), rel=1e-4)


def test_a_stopped_replay_keeps_its_finished_steps(usual, model_folder, tmp_path):
    endless, output = edited(usual[1], {"runner_config.epochs": 9999}), tmp_path / "r.jsonl"
    command = [*command_for(usual[0], endless, model_folder, output), "--mistake-steps=0"]
    with subprocess.Popen(
        [sys.executable, "-m", "converters", *command], cwd=ROOT, stderr=subprocess.PIPE, text=True
    ) as process:
        assert any(line.startswith("Step 3 of") for line in process.stderr)
        process.send_signal(signal.SIGKILL)
    assert [line["step"] for line in lines_of(output)[1:4]] == [1, 2, 3]


def test_two_processes_give_the_figures_of_one(tmp_path):
    """Three ranks' rows do not divide evenly, and the tied weights are rounded to float16."""
    changes = on_ranks(3, 1) | {"runner_config.batch_size": 1}
    changes |= {"model.model_config.param_init_type": "float16"}
    folder, config = converted_for(tmp_path, changes=changes)
    tiny_llama(tie_word_embeddings=True).save_pretrained(tmp_path / "model")
    command = command_for(folder, config, tmp_path / "model", tmp_path / "two.jsonl")
    command += ("--steps=10", "--mistake-steps=1")
    result = torchrun(ROOT / "converters/__main__.py", *command)
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("Wrote 10 steps") == 1
    one = replay(folder, config, tmp_path / "model", steps=10, mistake_steps=1)
    lines = lines_of(tmp_path / "two.jsonl")
    two = np.array([(line["loss"], line["grad_norm"]) for line in lines if "step" in line])
    assert two == pytest.approx(figures(one), rel=2e-4)
    mistaken = [line["early_steps"][0]["loss"] for line in lines if "mistake" in line]
    assert mistaken == pytest.approx([run.early_steps[0].loss for run in one.mistakes], rel=1e-5)


def test_the_example_logs_and_warns_as_the_job_does(tmp_path, model_folder, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["example", *map(str, arguments), "--steps", "2"])
        runpy.run_path(ROOT / "examples/train_like_job.py", run_name="__main__")

    changes = on_ranks(2, 1) | {"parallel": {"parallel_mode": 0}}  # it sums the ranks' gradients
    folder, config = converted_for(tmp_path, changes=changes)
    run(folder, config, model_folder)
    out, err = capsys.readouterr()
    found = np.array([(s["loss"], s["grad_norm"]) for s in map(json.loads, out.splitlines())])
    assert found == pytest.approx(figures(replayed(folder, config, steps=2)), rel=2e-4)
    assert "2 data-parallel ranks" in err
    for arguments in [
        (folder, config, tmp_path / "typo"),
        (tmp_path / "typo", config, model_folder),
    ]:
        with pytest.raises(SystemExit, match="typo: "):
            run(*arguments)


def test_the_example_takes_the_jobs_steps_under_ddp(tmp_path, model_folder):
    folder, config = converted_for(tmp_path, changes=on_ranks(3, 2))
    result = torchrun(ROOT / "examples/train_like_job.py", folder, config, model_folder)
    assert result.returncode == 0, result.stderr
    lines = [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]
    found = np.array([(line["loss"], line["grad_norm"]) for line in lines])
    assert found == pytest.approx(figures(replayed(folder, config, steps=None)), rel=2e-4)
