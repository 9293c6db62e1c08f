"""What finishing a YAML does to its evaluation: wire the validation split in, or say why not."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from converters.core.notices import Notice, remark, warning
from converters.trainers.edits import REMOVED, SameAs, YamlEdit
from converters.trainers.evaluation.settings import PERPLEXITY, REPLAY, Evaluation, named_paths
from converters.trainers.evaluation.validation import Validation, is_copy
from converters.trainers.job import TrainingJob

_TURNED_OFF = warning(
    "evaluation-off",
    "{why} So evaluation is turned off in the finished YAML.",
    "{remedy}",
    manual="Use `replay --split validation`, or see [evaluation](training-yaml.md#evaluation).",
)
_OWN_SET = remark("evaluation-own", "The job keeps its own evaluation set, {path}.{unused}")
_NOT_ASKED = remark("evaluation-unused", "The job does not read the validation split. {advice}")
# MindFormers 1.3 has no defaults for these.
_LOADER_SETTINGS = {
    "num_parallel_workers": 1,
    "prefetch_size": 1,
    "numa_enable": False,
    "repeat": 1,
}


@dataclass(frozen=True)
class Wiring:
    notices: list[Notice] = field(default_factory=list)
    edits: list[YamlEdit] = field(default_factory=list)
    meaning: str = ""  # of the figure, if the job is to read the validation split
    why_off: str = ""
    keeps_own_set: bool = False


def needs_copy(job: TrainingJob) -> bool:
    return job.forward.evaluates_to == "tokens"


def wiring(
    job: TrainingJob, validation: Validation | None, columns: list[str], was_finished: bool
) -> Wiring:
    """`columns` are those that training takes. `was_finished` if we wrote the job's YAML."""
    evaluation = Evaluation.of(job)
    obstacle = evaluation.obstacle
    if not evaluation.is_on:
        advice = REPLAY if obstacle else "For that, set do_eval: True and run `doctor --fix`."
        return Wiring([_NOT_ASKED.filled(advice=advice)] if validation else [])
    own = _own_set(evaluation, validation, was_finished)
    if obstacle and (not own or evaluation.measures_loss or job.trainer != "graph"):
        return _turned_off(job, obstacle, REPLAY)
    if own:
        unused = " It does not read the validation split." * bool(validation)
        return Wiring([_OWN_SET.filled(path=own, unused=unused)], keeps_own_set=True)
    if not validation:
        why = "The job evaluates, but has no data for it, and the set has no validation split."
        return _turned_off(job, why, "Convert with --validation, or set do_eval: False.")
    drops_remainder = not evaluation.takes_short_batch
    if not evaluation.batches(validation.rows, drops_remainder)[0]:
        why = "The validation split does not fill one batch."
        needed = evaluation.batch_size * evaluation.shares
        return _turned_off(job, why, f"It needs {needed:,} rows: raise --validation.")
    meaning = evaluation.meaning(validation.rows, drops_remainder)
    if validation.uncounted:
        meaning += f" This model cannot count {validation.uncounted:,} of the trained tokens."
    files = [validation.copy] if needs_copy(job) else validation.shards
    return Wiring([*evaluation.warnings()], [*_edits(evaluation, files, columns)], meaning)


def _turned_off(job: TrainingJob, why: str, remedy: str) -> Wiring:
    edits = [YamlEdit(("do_eval",), False)] if job.content.get("do_eval") else []
    if job.trainer != "graph":  # which would still load it
        edits.append(YamlEdit(("eval_dataset",), REMOVED))
    return Wiring([_TURNED_OFF.filled(why=why, remedy=remedy)], edits, why_off=why)


def _own_set(
    evaluation: Evaluation, validation: Validation | None, was_finished: bool
) -> Path | None:
    """Data that the user chose: not the training data, and nothing that stands for the split."""
    trained = named_paths(evaluation.job.loader_settings)
    shards = validation.shards if validation else []
    ours = {*trained, *shards, *(shard.parent for shard in shards)}
    for path in evaluation.named_paths:
        was_wired = was_finished and any(_is_validation_of(train, path) for train in trained)
        if not (path in ours or is_copy(path) or was_wired):
            return path
    return None


def _is_validation_of(train: Path, path: Path) -> bool:
    """By their names alone, since the set may have been moved."""
    is_flat = path.parent == train.parent and ".validation" in path.name
    return is_flat or (path.parent.name == "validation" and path.parents[1] in train.parents[:2])


def _edits(evaluation: Evaluation, files: list[Path], columns: list[str]) -> Iterator[YamlEdit]:
    job, section = evaluation.job, ("eval_dataset",)
    content, given = job.content, evaluation.keys.eval_dataset
    if is_alias := content.get("eval_dataset") is content.get("train_dataset"):
        yield YamlEdit(section, REMOVED)
        given = {}
    loader = {"type": "MindDataset", "dataset_files": [*map(str, files)], "shuffle": False}
    yield YamlEdit((*section, "data_loader"), loader)
    yield YamlEdit((*section, "input_columns"), columns)
    for key in ("output_columns", "construct_args_key"):
        yield YamlEdit((*section, key), REMOVED)
    yield YamlEdit((*section, "drop_remainder"), not evaluation.takes_short_batch)
    yield from (YamlEdit((*section, k), v) for k, v in _LOADER_SETTINGS.items() if k not in given)
    yield from (
        YamlEdit((*section, k), False) for k in ("eod_reset", "dynamic_batch") if given.get(k)
    )
    yield YamlEdit(("eval_dataset_task", "type"), job.kind.dataset_class)
    if is_alias or not given:
        yield YamlEdit(("eval_dataset_task", "dataset_config"), SameAs(section))
    if evaluation.generates or not evaluation.metrics:  # the rows hold the answers too
        yield YamlEdit(("metric",), {"type": PERPLEXITY})
