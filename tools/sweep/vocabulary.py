"""A stand-in model folder for a template, since most models' vocabularies are not at hand.

It is a small byte-level BPE, with the template's markers as added tokens.
"""

import json
import re
from functools import cache
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from tools.sweep.dialogues import DIALOGUES

# The tokens that end a model's turn, listed from reading the templates. Only the judge needs them.
STOPS = (
    *("</s>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|end|>", "<|end_of_text|>"),
    *("<|return|>", "<|call|>", "<|calls|>", "<|END_OF_TURN_TOKEN|>", "<｜end▁of▁sentence｜>"),
    *("<end_of_turn>", "<turn|>", "<|tool_response>", "<end_of_sentence>", "<end_of_utterance>"),
    *("<|assistant_end|>", "<|tools_suffix|>", "<|message_sep|>", "<|end_of_msg|>", "<sep>"),
    *("<SPECIAL_12>", "[e~[", "</assistant>", "<|content_model_end_sampling|>"),
    *("<|user|>", "<|observation|>"),
)
_SPECIAL = re.compile(
    r"""<[|｜][^\s<>'|｜]+[|｜]?>|<\w+\|>|\[/?(?:[A-Z_]{4,}|gMASK)\]|<SPECIAL_\d+>|<\w+_of_\w+>"""
    r"|<sop>|<sep>|</?assistant>|\]~!?b[\]\[]|\[e~\["
)
_ROLE_MARKERS = ("<|system|>", "<|user|>", "<|assistant|>")  # some templates spell them by role
# As in the vocabularies of Qwen3 and DeepSeek, these are added but not special.
_ORDINARY = re.compile(r"</?(?:think|tool_call|tool_response)>|<｜(?:User|Assistant|tool▁[^>]*)｜>")


def write_model(folder: Path, template: str, tells_stops: bool) -> None:
    """Unless it `tells_stops`, the folder names only `</s>` as EOS, which few templates write."""
    tokenizer = Tokenizer.from_str(_base())
    ordinary = set(_ORDINARY.findall(template))
    special = {"<s>", "</s>", *_ROLE_MARKERS, *_SPECIAL.findall(template)} - ordinary
    tokenizer.add_special_tokens(sorted(special))
    tokenizer.add_tokens(sorted(ordinary))
    folder.mkdir(parents=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "chat_template.jinja").write_text(template, "utf-8")
    if tells_stops:
        ids = [tokenizer.token_to_id(stop) for stop in stops_of(template)]
        (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": ids}))


def stops_of(template: str) -> list[str]:
    stops = [stop for stop in STOPS if stop in template or stop == "</s>"]
    # Where a turn has an end of its own, the next turn's marker is no stop.
    return [stop for stop in stops if stop != "<|user|>" or "<|end|>" not in stops]


@cache
def _base() -> str:
    """It merges across white space, so some tokens straddle a header and an answer."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=500, initial_alphabet=alphabet, show_progress=False)
    texts = [f" {m['content']}" for dialogue in DIALOGUES.values() for m in dialogue.messages]
    tokenizer.train_from_iterator([*texts, *["assistant\n\n"] * 20], trainer)
    return str(tokenizer.to_str())
