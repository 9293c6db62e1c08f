"""Whether another converter has labelled the prompts too, as MindFormers' Qwen script does."""

import numpy as np

from converters.core.arrays import IGNORE, evenly_spaced
from converters.encoding.vocabularies.tokenizer import Tokenizer
from converters.layouts.stored import counted_labels
from converters.readers.shards import Shards
from converters.trainers.findings import Finding, Findings, caution
from converters.trainers.job import TrainingJob

# The first marker of a turn for Qwen, Llama 3, Baichuan2, GLM-4 and ChatGLM3.
_TURN_MARKERS = {151644, 128006, 195, 151335, 151336, 64794, 64795}
_ROWS_LOOKED_AT, _OPENING = 200, 3
_MOST = 0.9


def check_prompts(job: TrainingJob, shards: Shards, tokenizer: Tokenizer | None) -> Findings:
    if shards.output or "labels" not in job.arguments or "labels" not in shards.names:
        return
    names, markers = shards.names, set(_TURN_MARKERS)
    if tokenizer:
        usual = {tokenizer.eos, tokenizer.pad, tokenizer.unk}
        if tokenizer.starts_text_with_bos:  # SmolLM2's BOS is its turn marker instead
            usual.add(tokenizer.bos)
        markers |= tokenizer.special_ids() - usual
    numbers = evenly_spaced(len(shards), _ROWS_LOOKED_AT)
    unmasked = dialogues = 0
    for number in numbers:
        batch = shards.batch([number])
        ids = batch[shards.names["tokens"]].ravel()
        if (
            len({batch[names[k]].shape for k in ("tokens", "labels", "loss_mask") if k in names})
            > 1
        ):
            return  # another check reports that
        labels = counted_labels(batch, shards.names).ravel()
        trained = np.flatnonzero((labels != IGNORE) & (labels != job.ignore_label))
        unmasked += len(trained) > 0 and trained[0] <= 1 and len(trained) == np.ptp(trained) + 1
        dialogues += not markers.isdisjoint(ids[:_OPENING].tolist())
    if unmasked < _MOST * len(numbers):
        return
    fix = "Convert the dialogues again with `mindshard convert`, which trains only the answers."
    if dialogues >= _MOST * len(numbers):
        problem = "The rows are dialogues, and their prompts are labelled too, so they are trained."
        yield Finding("prompts-trained", problem, fix)
    elif job.fine_tunes:
        problem = "Every token is labelled. If the rows are dialogues, their prompts are trained."
        yield caution("prompts-trained", problem, fix)
