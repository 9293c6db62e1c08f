"""Would this MindFormers job train properly on these shards? Needs neither framework."""

import os
from collections.abc import Iterator
from pathlib import Path

from converters.checks.doctor import files, rows, settings
from converters.checks.doctor.evaluation import add_evaluation
from converters.checks.doctor.pairs import check_pairs
from converters.checks.doctor.prompts import check_prompts
from converters.checks.doctor.survey import Survey, can_survey, feeds_encoder
from converters.core.errors import MindshardError
from converters.core.files import PathName
from converters.core.notices import Notice
from converters.encoding.vocabularies.model_files import find_model_files
from converters.encoding.vocabularies.tokenizer import Tokenizer, describe_tokenizer
from converters.layouts.foreign import PAIRS, UNRELATED_LABELS
from converters.mindrecord.header import ShardError
from converters.readers.shards import Shards
from converters.sets.locate import Located, locate, refuse_unrelated_file
from converters.sets.tokenizer_copy import load_copy
from converters.sources.mock import is_mock_tokenizer
from converters.trainers.config import read_training_job
from converters.trainers.evaluation.settings import Evaluation
from converters.trainers.evaluation.validation import is_copy
from converters.trainers.findings import Diagnosis, Finding
from converters.trainers.finishing import obstacles
from converters.trainers.job import TrainingJob
from converters.trainers.rules import check_batch, check_settings
from converters.trainers.tokenizer_match import check_same, check_size, check_tokenizer, has_clues

_WRONG_LAYOUT = ("label-shift", "double-shift", "no-shift", "packing-model", "pairs")
_NO_ROWS = Finding("nothing-trained", "The set has no rows.", "Convert again.")
_NO_VOCABULARY = "the largest id: set vocab_size, or pass --tokenizer"
_NO_LENGTH = "the row length, since the YAML gives the model no seq_length"


def diagnose(
    path: PathName, config: PathName, split: str = "train", tokenizer: str | None = None
) -> Diagnosis:
    """Faults come first, and a wrong layout before all.

    `tokenizer` is held against the set's own. For a set with none, it is taken for that.
    """
    config = Path(config).expanduser()
    refuse_unrelated_file(Path(path).expanduser())
    job = _job_for(config, split)
    loaded = (
        Tokenizer(describe_tokenizer(find_model_files(tokenizer, Path()))) if tokenizer else None
    )
    result, located = Diagnosis(job.trainer), None
    try:
        located = locate(path, split)
        if located.split != split:  # PATH itself named a split
            job = _job_for(config, located.split)
        _check_files(job, located, result)
        _check_content(job, Shards(located), loaded, result)
    except ShardError as error:
        damaged = [files.damaged(error), *files.check_each_shard(located.paths if located else [])]
        result.findings += dict.fromkeys(damaged)
        result.not_checked.append("the rows, since a shard cannot be read")
    result.findings += [f for f in check_settings(job) if f not in result.findings]
    if _trains(job):
        add_evaluation(read_training_job(config), located, result)
    result.findings.sort(key=lambda f: (f.severity != "fault", f.code not in _WRONG_LAYOUT))
    return result


def _job_for(config: Path, split: str) -> TrainingJob:
    """If evaluation reads a copy of the split, the split itself is stored as for training."""
    job = read_training_job(config, split)
    if job.evaluates and _trains(job) and any(map(is_copy, Evaluation.of(job).named_paths)):
        return read_training_job(config)
    return job


def _trains(job: TrainingJob) -> bool:
    """A YAML may be for evaluation alone."""
    return not job.evaluates or bool(job.content.get("train_dataset"))


def _check_files(job: TrainingJob, located: Located, result: Diagnosis) -> None:
    result.findings += files.check_modes(located.paths)
    if located.split != "train" and not job.evaluates:
        result.not_checked.append("the file search, since no eval_dataset reads this split")
    elif job.loader.type == "MindDataset":
        result.findings += files.check_search(job, located.paths)


def _check_content(
    job: TrainingJob, shards: Shards, tokenizer: Tokenizer | None, result: Diagnosis
) -> None:
    result.rows, found = len(shards), result.findings
    found += map(Finding.of, _check_tokenizers(job, shards, tokenizer, result))
    if job.compares or len(shards.sides) > 1:
        _check_dpo(job, shards, tokenizer, result)
        return
    name_unknown_columns(job, shards)
    found += [*settings.check_columns(job, shards), *settings.check_packing(job, shards)]
    if not len(shards):
        found.append(_NO_ROWS)
        return
    if not can_survey(shards):
        result.not_checked.append("the rows, since tokens and labels are not integer arrays")
        return
    shift = _stored_shift(shards)
    survey = Survey(job, shards, shift)
    sizes = {"the tokenizer's size": tokenizer.vocabulary.size} if tokenizer else {}
    if declared := job.model.id_count:
        sizes = {"the model's vocab_size": declared} | sizes
    if not sizes and not shards.output:
        result.not_checked.append(_NO_VOCABULARY)
    found += rows.check_ids(job, survey, sizes)
    if feeds_encoder(shards) and job.forward.shifts and "llama" not in job.model.type.lower():
        result.not_checked.append("lengths, shift and masks, which are known for causal models")
        return
    if job.model.seq_length is None:
        result.not_checked.append(_NO_LENGTH)
    found += rows.check_shift(job, survey, shift, len(shards))
    found += rows.check_length(job, survey)
    found += rows.check_padding(job, shards, survey)
    found += rows.check_masks(job, survey)
    found += rows.check_packed_rows(survey)
    found += check_prompts(job, shards, tokenizer)
    found += map(Finding.of, check_batch(job, len(shards)))


def _check_tokenizers(
    job: TrainingJob, shards: Shards, given: Tokenizer | None, result: Diagnosis
) -> Iterator[Notice]:
    """For a set of another converter, `given` stands for the set's own."""
    if (folder := job.pretrained_model_dir) and not os.path.isdir(folder):
        result.not_checked.append(f"the model's own files, since there is no folder {folder}")
    output, own = shards.output, given
    if output and is_mock_tokenizer(output.manifest.recipe.tokenizer):
        return
    if output and not (given or has_clues(job)):  # spares loading it
        yield from check_size(job, output.manifest.special_ids.vocab_size)
        return
    if output:
        try:
            own = load_copy(output)
        except MindshardError as error:
            result.not_checked.append(f"the set's tokenizer. {error}".rstrip("."))
            yield from check_size(job, output.manifest.special_ids.vocab_size)
        else:
            yield from check_same(own, given.spec) if given else ()
    if own:
        yield from check_tokenizer(job, own)


def _check_dpo(
    job: TrainingJob, shards: Shards, tokenizer: Tokenizer | None, result: Diagnosis
) -> None:
    layout = PAIRS if len(shards.sides) > 1 else UNRELATED_LABELS
    if in_the_way := list(obstacles(job, layout, 0)):
        result.findings += in_the_way
    elif not len(shards):
        result.findings.append(_NO_ROWS)
    else:
        size = job.model.id_count or (tokenizer.vocabulary.size if tokenizer else None)
        if not size and not shards.output:
            result.not_checked.append(_NO_VOCABULARY)
        if job.model.seq_length is None:
            result.not_checked.append(_NO_LENGTH)
        result.findings += [
            *check_pairs(job, shards, size),
            *map(Finding.of, check_batch(job, len(shards))),
        ]


def name_unknown_columns(job: TrainingJob, shards: Shards) -> None:
    """A foreign column with an unusual name holds what the YAML passes it as."""
    kinds = {name: kind for kind, name in settings.ARGUMENT_FOR.items()}
    for argument, column in job.arguments.items():
        if argument in kinds and column in shards.columns and column not in shards.names.values():
            shards.names[kinds[argument]] = column


def _stored_shift(shards: Shards) -> int | None:
    if shards.output:
        return int(shards.output.manifest.conventions.labels_shifted)
    return shards.label_shift()
