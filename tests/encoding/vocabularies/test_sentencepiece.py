"""A batch of texts gives the ids that SentencePiece gives for each text alone."""

import io
import random

import numpy as np
import pytest
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from converters.encoding.vocabularies.sentencepiece import SentencePieceVocabulary
from tests.support import DEMO_MODEL, SAMPLE

PIECES = [*" \n\t<>_a中🙂\u0338ﬁ", "  ", "<reserved_", "106>", "<|im_", "start|>", "分词", "The"]
EXACT = {"model_type": "bpe", "add_dummy_prefix": False, "remove_extra_whitespaces": False}


def assert_encodes_as_sentencepiece(model):
    rng, reference = random.Random(0), SentencePieceProcessor(model_proto=model)
    vocabulary = SentencePieceVocabulary(model, {})
    for number in range(300):
        pieces = PIECES + list(vocabulary.added)[:5] * (number % 10 == 0)
        texts = ["".join(rng.choices(pieces, k=rng.randint(0, 6))) for _ in range(number % 15 + 1)]
        ids, lengths = vocabulary.encode(texts)
        found = [part.tolist() for part in np.split(ids, lengths.cumsum()[:-1])]
        assert found == reference.encode(texts)


def test_the_demo_vocabulary():
    assert_encodes_as_sentencepiece(DEMO_MODEL.read_bytes())


@pytest.mark.parametrize("name", ["baichuan2", "llama2"])
def test_real_vocabularies(assets, name):
    assert_encodes_as_sentencepiece((assets / f"tokenizers/{name}/tokenizer.model").read_bytes())


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"add_dummy_prefix": True},
        {"remove_extra_whitespaces": True},
        {"treat_whitespace_as_suffix": True},
        {"model_type": "unigram"},
        {"user_defined_symbols": ["<mark>", "a<", "><"]},
    ],
    ids=str,
)
def test_every_way_of_training(change):
    model, settings = io.BytesIO(), EXACT | {"user_defined_symbols": ["<mark>"]} | change
    SentencePieceTrainer.train(
        input=SAMPLE,
        model_writer=model,
        vocab_size=520,
        hard_vocab_limit=False,
        minloglevel=2,
        **settings,
    )
    assert_encodes_as_sentencepiece(model.getvalue())
