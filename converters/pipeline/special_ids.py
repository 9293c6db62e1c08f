"""The ids that the manifest records, among them a pad id that is safe to give the trainer."""

import numpy as np
from numpy.typing import NDArray

from converters.core.manifest import SpecialIds
from converters.encoding.encoder import Encoder


def special_ids(encoder: Encoder, seen: NDArray[np.bool_]) -> SpecialIds:
    tokenizer, controls = encoder.tokenizer, sorted(encoder.controls)
    size = tokenizer.vocabulary.size
    pad = next((t for t in (tokenizer.pad, tokenizer.unk, tokenizer.eos) if t is not None), 0)
    # MindFormers hides its pad id from attention and from the loss wherever it stands, real text
    # included. Any absent id will do instead: the padding itself has no labels.
    absent = np.flatnonzero(~seen[:size])[::-1].tolist()
    safe_pad = next((token for token in (pad, *controls, *absent[:1]) if not seen[token]), size)
    return SpecialIds(tokenizer.bos, tokenizer.eos, pad, safe_pad, controls, size)
