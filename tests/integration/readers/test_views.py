"""view="transformers", held against real transformers models."""

from itertools import accumulate

import pytest
import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

from converters.core.errors import MindshardError
from converters.readers.pytorch import ShardDataset, make_loader
from tests.support import DEMO, chat, write_foreign

EOS, IGNORE = 2, -100
DIALOGUES = [
    ["你好", "你好！"],
    ["One?", "Yes.", "Two?", "No, never."],
    ["什么是分词？", "切开文字。"],
]
RECORDS = [chat(*texts) for texts in DIALOGUES]
TARGETS = ["aligned", "aligned-qwen", "shifted", "packed"]


def belle(texts):
    """Ids and labels, as BELLE's trainer builds them."""
    ids, labels = [], []
    for question, answer in zip(texts[::2], texts[1::2], strict=True):
        prompt = DEMO.encode(f"Human: \n{question}\n\nAssistant: \n")
        reply = [*DEMO.encode(answer), EOS]
        ids, labels = ids + prompt + reply, labels + [IGNORE] * len(prompt) + reply
    return ids, labels


SAMPLES = [belle(texts) for texts in DIALOGUES]
LONGEST = max(len(ids) for ids, _ in SAMPLES)


def predictions(ids, labels):
    """Each trained target, with all the context that it is predicted from."""
    return [(ids[:t], labels[t]) for t in range(1, len(ids)) if labels[t] != IGNORE]


def predictions_in(batch):
    found = []
    for row, (ids, labels) in enumerate(zip(batch["input_ids"], batch["labels"], strict=True)):
        for t in (labels[1:] != IGNORE).nonzero()[:, 0].tolist():
            if "position_ids" in batch:
                context = ids[t - batch["position_ids"][row, t] : t + 1]
            else:
                context = ids[: t + 1][batch["attention_mask"][row, : t + 1] == 1]
            found.append((context.tolist(), labels[t + 1].item()))
    return sorted(found)


EXPECTED = sorted(pair for sample in SAMPLES for pair in predictions(*sample))


def whole(path, **options):
    return next(iter(make_loader(path, 99, drop_last=False, **{"view": "transformers"} | options)))


def llama(attention="sdpa"):
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=DEMO.vocab_size(),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        initializer_range=0.5,  # so that context matters
        attn_implementation=attention,
    )
    return LlamaForCausalLM(config)


def loss_of_each_alone(model):
    total = 0.0
    for ids, labels in SAMPLES:
        logits = model(torch.tensor([ids])).logits[0, :-1]
        total += torch.nn.functional.cross_entropy(
            logits, torch.tensor(labels[1:]), reduction="sum"
        )
    return total.item() / len(EXPECTED)


@pytest.fixture
def dialogues(converted):
    def run(target, **settings):
        settings = {"template": "belle", "seq_length": 160} | settings
        return converted(RECORDS, target=target, **settings).folder

    return run


@pytest.mark.parametrize("pad", [0, EOS])
@pytest.mark.parametrize("target", TARGETS)
def test_every_target_trains_the_same_predictions(dialogues, target, pad):
    assert predictions_in(whole(dialogues(target, pad_id=pad))) == EXPECTED


@pytest.mark.parametrize("target", TARGETS)
def test_a_full_row_keeps_its_last_target(dialogues, target):
    assert predictions_in(whole(dialogues(target, seq_length=LONGEST - 1))) == EXPECTED


def test_mask_is_by_position_when_pad_is_eos(dialogues):
    batch = whole(dialogues("aligned", pad_id=EOS))
    for (ids, _), row, mask in zip(
        SAMPLES, batch["input_ids"], batch["attention_mask"], strict=True
    ):
        padding = 161 - len(ids)
        assert row.tolist() == ids + [EOS] * padding
        assert mask.tolist() == [1] * len(ids) + [0] * padding


def foreign_row(layout, ids, labels):
    padding = LONGEST - len(ids)
    ids, labels = ids + [EOS] * padding, labels + [IGNORE] * padding
    if layout == "aligned":
        return {"input_ids": ids, "labels": labels}
    if layout == "qwen":
        mask = [1] * (LONGEST - padding) + [0] * padding
        return {"input_ids": ids, "target_ids": labels, "attention_mask": mask}
    if layout == "shifted":
        return {"input_ids": ids[:-1], "labels": labels[1:]}
    mask = [label != IGNORE for label in labels[1:]]
    return {"input_ids": ids[:-1], "labels": ids[1:], "loss_mask": mask}


@pytest.mark.parametrize("layout", ["aligned", "qwen", "shifted", "masked"])
def test_foreign_sets_are_told_apart_by_their_labels(tmp_path, layout):
    rows = [foreign_row(layout, *sample) for sample in SAMPLES]
    assert predictions_in(whole(write_foreign(tmp_path / "x.mindrecord", rows))) == EXPECTED


def test_foreign_packed_row(tmp_path):
    row = {
        "input_ids": [5, 6, 7, 8, 9, 0],
        "labels": [IGNORE, 7, EOS, 9, EOS, IGNORE],
        "actual_seq_len": [3, 5, 6, 6],
    }
    batch = whole(write_foreign(tmp_path / "x.mindrecord", [row]))
    assert predictions_in(batch) == [([5, 6], 7), ([5, 6, 7], EOS), ([8], 9), ([8, 9], EOS)]


def test_unrelated_labels_are_refused(tmp_path):
    row = {"input_ids": [5, 6, 7, 8], "labels": [20, 21, 22, 23]}
    with pytest.raises(MindshardError, match="only the stored view"):
        whole(write_foreign(tmp_path / "x.mindrecord", [row]))


@pytest.mark.parametrize("options", [{}, {"trim": True}, {"pad_to_multiple_of": 64}], ids=str)
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("target", ["aligned", "shifted", "packed"])
def test_loss_equals_that_of_the_samples_alone(dialogues, target, attention, options):
    model = llama(attention)
    batch = whole(dialogues(target, pad_id=EOS), attn_implementation=attention, **options)
    assert len(batch["input_ids"]) == (1 if target == "packed" else 3)
    assert model(**batch).loss.item() == pytest.approx(loss_of_each_alone(model), abs=1e-5)


def test_packed_loss_would_differ_without_the_isolation(dialogues):
    model, batch = llama(), whole(dialogues("packed"))
    leaking = model(input_ids=batch["input_ids"], labels=batch["labels"]).loss.item()
    assert abs(leaking - loss_of_each_alone(model)) > 1e-2


def test_flash_form_is_one_row_with_cumulative_lengths(converted):
    ids, labels = SAMPLES[0]
    size = len(ids) - 1  # a sample's last token is only a target
    length = 2 * size + 3
    folder = converted(
        [RECORDS[0]] * 4, template="belle", target="packed", seq_length=length
    ).folder
    batch = whole(folder, attn_implementation="flash_attention_2")
    pieces = [size, size, 4] * 2  # the padding, with the view's extra position, stands alone
    assert "attention_mask" not in batch
    assert batch["position_ids"].tolist() == [[t for piece in pieces for t in range(piece)]]
    for side in "qk":
        assert batch[f"cu_seq_lens_{side}"].tolist() == [0, *accumulate(pieces)]
        assert batch[f"cu_seq_lens_{side}"].dtype == torch.int32
        assert batch[f"max_length_{side}"] == size
    assert predictions_in(batch) == sorted(predictions(ids, labels) * 4)

    dataset = ShardDataset(folder, view="transformers", attn_implementation="flash_attention_2")
    collated = dataset.collate([dataset[0], dataset[1]])
    assert collated["cu_seq_lens_q"].tolist() == [0, *accumulate(pieces)]


def trainer_losses(folder, model, tmp_path, batch_size):
    arguments = TrainingArguments(
        tmp_path / "trainer",
        per_device_train_batch_size=batch_size,
        max_steps=3,
        learning_rate=1e-2,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        use_cpu=True,
        disable_tqdm=True,
    )
    trainer = Trainer(model, arguments, train_dataset=ShardDataset(folder, view="transformers"))
    trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


@pytest.mark.parametrize("target", ["aligned", "shifted", "packed"])
def test_trainer_takes_the_view(dialogues, tmp_path, target):
    expected = loss_of_each_alone(llama())
    losses = trainer_losses(dialogues(target), llama(), tmp_path, 3)
    assert losses[0] == pytest.approx(expected, abs=1e-3)
    assert losses[2] < losses[1] < losses[0]


@pytest.mark.parametrize("target", ["aligned", "shifted"])
@pytest.mark.parametrize(
    ("options", "width"),
    [
        ({"trim": True}, LONGEST),
        ({"pad_to_multiple_of": 16}, -(-LONGEST // 16) * 16),
        ({"pad_to_multiple_of": 200}, 200),
    ],
    ids=str,
)
def test_trimming_loses_nothing(dialogues, target, options, width):
    batch = whole(dialogues(target, pad_id=EOS), **options)
    assert {tuple(values.shape) for values in batch.values()} == {(3, width)}
    assert predictions_in(batch) == EXPECTED


def test_trimmed_stored_rows_end_where_actual_seq_len_says(dialogues):
    batch = whole(dialogues("packed"), view="stored", trim=True)
    used = sum(len(ids) - 1 for ids, _ in SAMPLES)
    assert batch["input_ids"].shape == (1, used)
    assert batch["actual_seq_len"][0, 2:].unique().tolist() == [used]
