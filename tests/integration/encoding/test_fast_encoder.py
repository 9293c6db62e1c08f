"""fastokens is used only on the pipelines that pass here."""

import random

import numpy as np
import pytest
from tokenizers import Tokenizer

from converters import MindshardError
from converters.encoding.vocabularies.fast_encoder import FastEncoder, load_fastokens
from converters.encoding.vocabularies.tokenizer_json import PipelineVocabulary
from tests.support import SMOLLM, reference_tokenizer

RANGES = [
    (32, 127),
    (0xA0, 0x370),
    (0x400, 0xE80),
    (0x2000, 0x3100),
    (0x4E00, 0xA000),
    (0x1F300, 0x1FB00),
]
PIECES = [
    " ",
    "  ",
    "\n",
    "\r\n",
    "\t",
    "'s",
    "'LL",
    "12345",
    "e\u0301",
    "<think>",
    "<|endoftext|>",
]


def mixed_scripts():
    rng = random.Random(0)

    def piece():
        bounds = rng.choice(RANGES)
        letters = "".join(chr(rng.randrange(*bounds)) for _ in range(rng.randint(1, 6)))
        return rng.choice([letters, rng.choice(PIECES)])

    return ["".join(piece() for _ in range(rng.randint(0, 20))) for _ in range(3000)]


@pytest.mark.parametrize("name", [SMOLLM, "qwen3", "llama3.2-vision"])
def test_fastokens_equals_tokenizers(request, name):
    model = name if name == SMOLLM else request.getfixturevalue("assets") / "tokenizers" / name
    data = reference_tokenizer(model).backend_tokenizer.to_str()
    reference, vocabulary = Tokenizer.from_str(data), PipelineVocabulary(data.encode(), fast=True)
    reference.encode_special_tokens = True
    assert vocabulary.is_fast
    # SmolLM2 lacks some bytes, and a batch with one goes to the reference. So keep batches small.
    texts = [*mixed_scripts(), "\x04\x00"]
    for start in range(0, len(texts), 5):
        batch = texts[start : start + 5]
        ids, lengths = vocabulary.encode(batch)
        found = [part.tolist() for part in np.split(ids, lengths.cumsum()[:-1])]
        assert found == [reference.encode(text, add_special_tokens=False).ids for text in batch]


def test_a_disagreement_stops_the_run(tiny_model):
    data = reference_tokenizer(SMOLLM).backend_tokenizer.to_str().encode()
    other = PipelineVocabulary((tiny_model / "tokenizer.json").read_bytes(), fast=False)
    with pytest.raises(MindshardError, match="--encoder reference"):
        FastEncoder(load_fastokens(data), other.encode).encode(["some text"])
