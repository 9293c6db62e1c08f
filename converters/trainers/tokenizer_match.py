"""Whether a tokenizer is a job's own, as far as the YAML and the files that it names can tell."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from converters.core.errors import MindshardError
from converters.core.notices import Notice, warning
from converters.encoding.vocabularies.base import Vocabulary
from converters.encoding.vocabularies.formats import load_vocabulary
from converters.encoding.vocabularies.model_files import find_model_files
from converters.encoding.vocabularies.spec import TokenizerSpec
from converters.encoding.vocabularies.tokenizer import Tokenizer, describe_tokenizer
from converters.trainers.job import TrainingJob

_OTHER_TOKENIZER = warning(
    "other-tokenizer",
    "{evidence}. If the tokenizer is another model's, every id means something else.",
    "Convert with the model's own tokenizer.",
)
# Models pad their vocabulary to a round size. DeepSeek-V2 adds 2,398 ids.
_MOST_PADDING, _MOST_PADDING_SHARE = 4096, 0.1


def check_tokenizer(job: TrainingJob, tokenizer: Tokenizer) -> Iterator[Notice]:
    """At most one warning. The files come last, since they take time to load."""
    clues = chain(
        _by_size(job, tokenizer.vocabulary.size),
        _by_special_ids(job, tokenizer),
        _by_token_names(job, tokenizer.vocabulary),
        *(_by_pieces(tokenizer, path) for path in _model_files(job)),
    )
    return _warned(clues)


def check_size(job: TrainingJob, size: int) -> Iterator[Notice]:
    return _warned(_by_size(job, size))


def check_same(tokenizer: Tokenizer, other: TokenizerSpec) -> Iterator[Notice]:
    return _warned(_differences(tokenizer, other))


def has_clues(job: TrainingJob) -> bool:
    """Whether `check_tokenizer` could find more than `check_size`."""
    return bool(_ids(job, "bos") or _ids(job, "eos") or _sections(job) or _model_files(job))


def _warned(clues: Iterator[str]) -> Iterator[Notice]:
    return (_OTHER_TOKENIZER.filled(evidence=clue) for clue in islice(clues, 1))


def _by_size(job: TrainingJob, size: int) -> Iterator[str]:
    declared = job.model.id_count
    if declared and abs(declared - size) > min(_MOST_PADDING, _MOST_PADDING_SHARE * declared):
        yield f"The tokenizer has {size:,} ids, and this job's model has {declared:,}"
    # Any id that no text holds is a good pad id, and `convert` may name the first past the end.
    has_better_clue = _ids(job, "bos") or _ids(job, "eos")
    for pad in [] if has_better_clue else _ids(job, "pad"):
        if pad > size:
            yield f"The job's pad_token_id is {pad}, and the tokenizer has only {size:,} ids"


def _ids(job: TrainingJob, kind: str) -> list[int]:
    found = job.model_settings.get(f"{kind}_token_id")
    return [n for n in (found if isinstance(found, list) else [found]) if type(n) is int and n >= 0]


def _by_special_ids(job: TrainingJob, tokenizer: Tokenizer) -> Iterator[str]:
    for kind in ("bos", "eos"):
        objections = [_objection(tokenizer, kind, token) for token in _ids(job, kind)]
        if objections and all(objections):  # a bare file may lack the rarer ones of a list
            yield f"The job's {kind}_token_id is {_ids(job, kind)[0]}, {objections[0]}"


def _objection(tokenizer: Tokenizer, kind: str, token: int) -> str | None:
    vocabulary, bos, eos = tokenizer.vocabulary, tokenizer.bos, tokenizer.eos
    if token >= vocabulary.size:
        return f"and the tokenizer has only {vocabulary.size:,} ids"
    if token not in (bos, eos) and not vocabulary.is_added(token):
        return f"which to the tokenizer is the text {tokenizer.text_of(token)!r}"
    if kind == "bos" and token == eos and bos not in (None, eos):
        return "which is the tokenizer's EOS"
    return None


def _sections(job: TrainingJob) -> list[dict[str, Any]]:
    """Each `tokenizer` section: the processor's, the dataset's and those of its handlers."""
    holders = [job.content.get("processor"), job.content, job.loader_settings, *job.handlers]
    holders.append(job.dataset_settings)
    sections = (one.get("tokenizer") for one in holders if isinstance(one, dict))
    return [section for section in sections if isinstance(section, dict)]


def _by_token_names(job: TrainingJob, vocabulary: Vocabulary) -> Iterator[str]:
    for section in _sections(job):
        if "GLM" in str(section.get("type")):
            continue  # MindFormers' own YAMLs name tokens here that ChatGLM3 does not have
        for key in ("bos_token", "eos_token"):
            text = section.get(key)
            if isinstance(text, str) and text not in ("", "None", *vocabulary.added):
                yield f"The job's {key} is {text}, and the tokenizer has no such special token"


def _model_files(job: TrainingJob) -> list[str]:
    """The folders and files that may hold the job's tokenizer, if they are on this host."""
    keys = ("pretrained_model_dir", "tokenizer_file", "vocab_file")
    named = [section.get(key) for section in _sections(job) for key in keys]
    found = [
        p for p in (job.pretrained_model_dir, *named) if isinstance(p, str) and os.path.exists(p)
    ]
    weights = job.content.get("load_checkpoint")  # often the model's whole folder
    found += [weights] if isinstance(weights, str) and os.path.isdir(weights) else []
    return [*dict.fromkeys(found)]


def _by_pieces(tokenizer: Tokenizer, path: str) -> Iterator[str]:
    with suppress(MindshardError, OSError):  # it holds no tokenizer that can be loaded here
        yield from _differences(tokenizer, describe_tokenizer(find_model_files(path, Path())))


def _differences(tokenizer: Tokenizer, other: TokenizerSpec) -> Iterator[str]:
    spec, own = tokenizer.spec, tokenizer.vocabulary
    if (spec.data, spec.added_tokens) == (other.data, other.added_tokens):
        return
    theirs = load_vocabulary(replace(other, appended=spec.appended), False)
    ids = set(range(max(own.size, theirs.size)))
    if not (spec.added_tokens and other.added_tokens):  # a bare vocabulary file lacks those
        ids -= {added.id for one in (own, theirs) for added in one.added.values()}
    for token in sorted(ids):
        here, there = (one.piece(token) if token < one.size else b"" for one in (own, theirs))
        if here != there:
            yield f"Id {token} is {_shown(here)} in the set, and {_shown(there)} in {other.name}"


def _shown(piece: bytes) -> str:
    return repr(piece.decode(errors="backslashreplace")) if piece else "no token"
