"""Would the job's evaluation run, and report a true loss? Reads the data that the YAML names."""

import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from converters.core.arrays import IntVector
from converters.mindrecord.header import ShardError
from converters.mindrecord.reader import ShardSet
from converters.trainers.evaluation.settings import PERPLEXITY, REPLAY, Evaluation
from converters.trainers.evaluation.validation import is_copy
from converters.trainers.file_search import found_files, given_files
from converters.trainers.findings import Finding, Findings, caution, some_of
from converters.trainers.job import TrainingJob
from converters.trainers.rules import PADDING_RUN, check_reading, holds_integers

_REWIRE = "Remove eval_dataset, and finish the YAML for a set that has a validation split."


@dataclass
class EvaluationCheck:
    findings: list[Finding] = field(default_factory=list)
    not_checked: str = ""
    meaning: str = ""
    rows: ShardSet | None = None


def check_evaluation(job: TrainingJob) -> EvaluationCheck:
    evaluation, result = Evaluation.of(job), EvaluationCheck()
    if evaluation.is_on:
        result.findings += _check(evaluation, result)
    if any(finding.severity == "fault" for finding in result.findings):
        result.meaning = ""
    return result


def _check(evaluation: Evaluation, result: EvaluationCheck) -> Findings:
    job, obstacle = evaluation.job, evaluation.obstacle
    if obstacle and job.trainer != "graph":
        yield caution("evaluation-model", obstacle, f"Remove do_eval and eval_dataset. {REPLAY}")
    elif obstacle and evaluation.measures_loss:
        yield Finding("evaluation-model", obstacle, f"Set do_eval: False. {REPLAY}")
    elif not ((reader := evaluation.reader) and evaluation.named_paths):
        problem = "do_eval is on, but eval_dataset names no data."
        yield Finding("evaluation-data", problem, "Convert with --validation, and use --fix.")
    elif reader.loader.type != "MindDataset":
        result.not_checked = f"the evaluation's data, which {reader.loader.type} reads"
    else:
        for finding in check_reading(reader):
            if finding.severity == "fault" or finding.code == "workers":
                problem = f"In eval_dataset: {finding.problem}"
                fix = _REWIRE if finding.code == "dataset-strategy" else finding.fix
                yield Finding(finding.code, problem, fix, finding.severity)
        yield from _check_files(evaluation, reader, result)


def _check_files(evaluation: Evaluation, reader: TrainingJob, result: EvaluationCheck) -> Findings:
    if not reader.dataset_class:
        problem = "do_eval is on, but eval_dataset_task has no type."
        yield Finding("evaluation-data", problem, "Set it to CausalLanguageModelDataset.")
    if not (paths := _files_of(reader)):
        problem = f"eval_dataset names {some_of(evaluation.named_paths)}, where no shard is found."
        yield Finding("evaluation-data", problem, f"Correct the path. Or: {_REWIRE}")
        return
    try:
        result.rows = rows = ShardSet(paths)
        if evaluation.measures_loss:
            yield from _check_columns(evaluation, reader, rows, result)
        elif evaluation.generates and is_copy(paths[0]):
            problem = f"{some_of(evaluation.metrics)} takes prompts, and these rows hold answers."
            yield Finding("evaluation-data", problem, f"Set metric: {{type: {PERPLEXITY}}}.")
        else:
            result.not_checked = f"the evaluation's rows, for {some_of(evaluation.metrics)}"
    except ShardError as error:
        result.rows = None
        yield Finding("evaluation-data", str(error), f"Restore it. Or: {_REWIRE}")
    if set(paths) & set(_files_of(evaluation.job)):
        yield caution("evaluation-data", "The job evaluates on its training data.", _REWIRE)


def _files_of(job: TrainingJob) -> list[Path]:
    names, key = given_files(job)
    if not (names and all(map(os.path.exists, names))):
        return []
    return [path.resolve() for path in found_files(job, names, key)]


def _check_columns(
    evaluation: Evaluation, reader: TrainingJob, rows: ShardSet, result: EvaluationCheck
) -> Findings:
    stored, arguments = rows.schema.columns, reader.arguments
    fix = "List the tokens and then the labels in its input_columns."
    taken = [arguments[name] for name in ("input_ids", "labels") if name in arguments]
    if missing := [name for name in (*reader.columns, *reader.delivered) if name not in stored]:
        yield Finding("evaluation-data", f"eval_dataset has no column {missing[0]}.", fix)
    elif "input_ids" not in arguments or not all(holds_integers(rows, name) for name in taken):
        yield Finding("evaluation-data", "eval_dataset gives the model no token ids.", fix)
    elif "labels" not in arguments and reader.forward.evaluates_to == "labels":
        yield Finding("evaluation-data", "This model evaluates only with labels.", fix)
    elif "labels" not in arguments and {"labels", "target_ids"} & {*stored}:
        problem = "eval_dataset does not pass its labels, so the loss counts the prompts too."
        yield Finding("evaluation-data", problem, fix)
    else:
        yield from _check_batches(evaluation, reader, rows, result)
        yield from _check_rows(reader, rows)


def _check_batches(
    evaluation: Evaluation, reader: TrainingJob, rows: ShardSet, result: EvaluationCheck
) -> Findings:
    count = min(len(rows), reader.row_limit or len(rows))
    drops = bool(reader.dataset.drop_remainder)
    batches, _ = evaluation.batches(count, drops)
    if not batches:
        problem = f"The {count:,} rows of eval_dataset do not fill one batch."
        yield Finding("evaluation-batch", problem, "Add rows, or lower the batch size.")
    elif batches > evaluation.batches(count, True)[0] and not evaluation.takes_short_batch:
        problem = "The last batch of eval_dataset is short, and this job needs batches of one size."
        yield Finding("evaluation-batch", problem, "Set drop_remainder: True there.")
    result.meaning = evaluation.meaning(count, drops)
    yield from map(Finding.of, evaluation.warnings())


def _check_rows(reader: TrainingJob, rows: ShardSet) -> Findings:
    model, arguments = reader.model, reader.arguments
    tokens, labels = arguments["input_ids"], arguments.get("labels", arguments["input_ids"])
    lengths, seen = set[int](), Counter[str]()
    for row in rows:
        lengths |= {row[tokens].size, row[labels].size}
        if row[tokens].size == row[labels].size:
            seen.update(_traits(reader, row[tokens].ravel(), row[labels].ravel()))
    length = model.seq_length or max(lengths, default=0)
    can_vary = model.is_dynamic and (reader.dataset.dynamic_batch or reader.batch_size == 1)
    is_even = len(lengths) == 1 or can_vary
    if lengths - {length} and not (model.is_dynamic and is_even and max(lengths) <= length):
        problem = (
            f"In evaluation this model takes rows of {length:,} tokens, and those of eval_dataset "
            f"hold {some_of(sorted(lengths))}."
        )
        yield Finding("evaluation-length", problem, _REWIRE)
    if seen["other label"] > seen["target"] / 2:
        wanted = "are shifted" if reader.forward.evaluates_to == "labels" else "are not shifted"
        problem = f"In evaluation this model needs labels that {wanted}, unlike eval_dataset's."
        yield Finding("evaluation-labels", problem, _REWIRE)
    elif seen["other label"] and reader.forward.evaluates_to == "tokens":
        problem = (
            f"{seen['other label']:,} labels of eval_dataset differ from their tokens, and the "
            "metric scores the token."
        )
        yield caution("evaluation-labels", problem, _REWIRE)
    for trait in (_UNKNOWN_ID, _COUNTS_PADDING, _HIDES_TEXT, _COUNTS_NOTHING):
        if seen[trait] > (len(rows) / 100 if trait == _COUNTS_PADDING else 0):
            problem = f"Of the rows of eval_dataset, {seen[trait]:,} {trait}."
            make = Finding if trait == _UNKNOWN_ID else caution
            yield make("evaluation-rows", problem, _REWIRE)


_UNKNOWN_ID = "hold an id that the model does not have"
_COUNTS_PADDING = "have padding that the loss counts"  # or text that repeats itself
_HIDES_TEXT = "hold pad_token_id in their text, which the loss then skips"
_COUNTS_NOTHING = "have no token to count, and a batch of those adds a loss of 0"


def _traits(reader: TrainingJob, ids: IntVector, labels: IntVector) -> dict[str, int]:
    model, following = reader.model, ids[1:]
    scores_labels = reader.forward.evaluates_to == "labels"
    targets = labels[:-1] if scores_labels else labels[1:]
    is_labelled = targets != reader.ignore_label
    is_pad = (following == model.pad_token_id) & (not scores_labels)
    counted, text = is_labelled & ~is_pad, np.flatnonzero(is_labelled & ~is_pad)
    size = model.id_count or np.inf
    last = following[-PADDING_RUN:]
    return {
        "target": int(counted.sum()),
        "other label": int((counted & (targets != following)).sum()),
        _UNKNOWN_ID: bool(((ids < 0) | (ids >= size)).any()),
        _COUNTS_PADDING: int((counted[-PADDING_RUN:] & (last == ids[-1:])).sum() == PADDING_RUN),
        _HIDES_TEXT: bool(len(text) and is_pad[text[0] : text[-1]].any()),
        _COUNTS_NOTHING: not (len(text) or (scores_labels and (labels[-1:] >= 0).any())),
    }
