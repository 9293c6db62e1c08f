import json
from functools import partial
from itertools import count, groupby
from types import SimpleNamespace

import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers

from tests.support import SAMPLE
from tools.sweep.vocabulary import write_model

SPECIAL = ["<pad>", "<bos>", "<eos>", "<|user|>", "<|assistant|>", "<|system|>", "<|tool|>"]


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A byte-level model folder of our own, whose BPE merges freely across words."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=700, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([SAMPLE.read_text("utf-8"), *["A: a\n\n"] * 50], trainer)
    tokenizer.add_special_tokens([*SPECIAL, AddedToken("<|end|>", rstrip=True, special=True)])
    tokenizer.add_tokens(["<think>", "</think>", "<U>", "<A>"])
    folder = tmp_path_factory.mktemp("tiny")
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {f"{kind}_token": f"<{kind}>" for kind in ("pad", "bos", "eos")}
    config["tokenizer_class"] = "PreTrainedTokenizerFast"
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture
def stand_in(tmp_path):
    """Makes a model folder whose added tokens are the markers of the given template."""
    numbers = count()

    def make(template):
        folder = tmp_path / f"model{next(numbers)}"
        write_model(folder, template, tells_stops=False)
        return folder

    return make


@pytest.fixture
def rendered(converted, stand_in):
    """Converts with a template, and decodes each sample and each of its trained runs."""

    def run(template, data):
        model = stand_in(template)
        result = converted(data, tokenizer=model, seq_length=1024)
        tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
        decode = partial(tokenizer.decode, skip_special_tokens=False)
        return SimpleNamespace(
            texts=[decode(ids) for ids, _ in result.samples],
            trained=[
                [decode(list(run)) for on, run in groupby(labels, (-100).__ne__) if on]
                for _, labels in result.samples
            ],
            notes=result.manifest.counts.notes,
            details=[reject["detail"] for reject in result.rejects],
        )

    return run
