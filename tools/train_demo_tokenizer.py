"""Trains tokenizers/demo/tokenizer.model on examples/chat_zh.jsonl.

Like Baichuan2's, the vocabulary falls back to bytes, adds no space in front, and has its role
markers at ids 195 and 196. It also holds the markers of the other families, so each can be tried.
"""

import io
import json
from pathlib import Path

from sentencepiece import SentencePieceTrainer

ROOT = Path(__file__).resolve().parent.parent
FIRST_SYMBOL, USER_MARKER, USER_MARKER_NUMBER = 3, 195, 106
MARKERS = [
    *("<|im_start|>", "<|im_end|>"),
    *("<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"),
    *("[gMASK]", "<sop>", "<|system|>", "<|user|>", "<|assistant|>", "<|observation|>"),
]


def main() -> None:
    lines = (ROOT / "examples/chat_zh.jsonl").read_text("utf-8").splitlines()
    texts = [turn["value"] for line in lines for turn in json.loads(line)["conversations"]]
    unused = USER_MARKER - USER_MARKER_NUMBER - FIRST_SYMBOL - len(MARKERS)
    symbols = [
        *MARKERS,
        *(f"<unused_{number}>" for number in range(unused)),
        *(f"<reserved_{number}>" for number in range(USER_MARKER_NUMBER + 2)),
    ]
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=model,
        model_type="bpe",
        vocab_size=1200,
        character_coverage=1.0,
        byte_fallback=True,
        add_dummy_prefix=False,
        remove_extra_whitespaces=False,
        normalization_rule_name="identity",
        user_defined_symbols=symbols,
        num_threads=1,
        minloglevel=2,
    )
    (ROOT / "tokenizers/demo/tokenizer.model").write_bytes(model.getvalue())


if __name__ == "__main__":
    main()
