import pytest
import torch
from transformers import AutoModelForSeq2SeqLM

from converters.readers.pytorch import make_loader
from tests.support import chat, reference_tokenizer

T5 = "google-t5/t5-small"
PAIRS = [
    ("translate English to German: The house is small.", "Das Haus ist klein."),
    ("translate English to French: " + "very " * 30 + "good", "très " * 30 + "bien"),
    ("summarize: It rained.", "Rain."),
]


def test_t5_gets_the_tokenizers_own_rows_and_loss(converted):
    records = [{"translation": {"en": source, "xx": target}} for source, target in PAIRS]
    fields = {"question": "translation.en", "answer": "translation.xx"}
    lengths = {"seq_length": 24, "target_length": 12}
    result = converted(records, tokenizer=T5, target="seq2seq", fields=fields, **lengths)
    tokenizer, (sources, targets) = reference_tokenizer(T5), zip(*PAIRS, strict=True)
    options = {"truncation": True, "padding": "max_length", "return_tensors": "pt"}
    expected = dict(tokenizer(list(sources), max_length=24, **options))
    labels = tokenizer(list(targets), max_length=12, **options)
    expected["labels"] = labels.input_ids.masked_fill(labels.attention_mask == 0, -100)
    [batch] = make_loader(result.folder, 3, view="transformers")
    torch.testing.assert_close(batch, expected)
    assert result.manifest.counts.cut == 1

    model = AutoModelForSeq2SeqLM.from_pretrained(T5).eval()
    trimmed = next(iter(make_loader(result.folder, 1, trim=True)))
    alone = model(**tokenizer(sources[0], text_target=targets[0], return_tensors="pt")).loss.item()
    assert trimmed["input_ids"].shape[1] < 24
    assert model(**trimmed).loss.item() == pytest.approx(alone, abs=1e-5)
    assert model(**{k: v[:1] for k, v in batch.items()}).loss.item() == pytest.approx(
        alone, abs=1e-4
    )
    assert alone < 1


def test_unknown_tokens_are_warned_of(converted):
    manifest = converted([chat("你好 {a}", "ok")], tokenizer=T5, target="seq2seq").manifest
    ids = [token for text in ("你好 {a}", "ok") for token in reference_tokenizer(T5).encode(text)]
    assert manifest.warnings[0].startswith(f"{ids.count(2) / len(ids):.2%} of the tokens")
