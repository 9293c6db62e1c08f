import json

import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers

from tests.support import SAMPLE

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
