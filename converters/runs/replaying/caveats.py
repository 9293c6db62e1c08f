"""A replay's own warnings: the faults that `doctor` finds in the job, and its precision."""

from collections.abc import Iterator

from converters.checks.doctor.diagnosis import diagnose
from converters.core.files import PathName
from converters.core.notices import Notice, warning
from converters.trainers.job import TrainingJob
from converters.trainers.step.update import type_name

_FAULT = warning(
    "job_has_fault",
    "The job has the fault {code}: {problem} These figures are no reference for a sound job.",
    "{fix}",
    manual="Mend [that fault](doctor.md#faults).",
)
_OTHER_PRECISION = warning(
    "other_precision",
    "The job multiplies in {theirs}, and this replay in {ours}. Rounding to {theirs} hides the "
    "first small updates from the job, so a sound job's loss can lag by a few percent.",
    "Pass --dtype {theirs}, or set the job's compute_dtype to {ours} while you compare.",
    manual="Pass the job's type as `--dtype`.",
)

# The set may lie elsewhere on the job's host. Reading the order has compared the shards' names.
_OF_THIS_HOST = ("file-mode", "files-not-found", "files-not-named")
_OF_THE_TRAIN_SPLIT = ("stray-files", "too-few-rows")


def faults_of(
    path: PathName, train_config: PathName, is_held_out: bool = False
) -> Iterator[Notice]:
    passed_over = _OF_THIS_HOST + _OF_THE_TRAIN_SPLIT * is_held_out
    for finding in diagnose(path, train_config).findings:
        is_of_steps = not finding.code.startswith("evaluation-")
        if finding.severity == "fault" and is_of_steps and finding.code not in passed_over:
            yield _FAULT.filled(code=finding.code, problem=finding.problem, fix=finding.fix)


def precision_limits(job: TrainingJob, dtype: str) -> Iterator[Notice]:
    theirs = type_name(str(job.model_settings.get("compute_dtype")))
    if theirs in ("bfloat16", "float16") and theirs != dtype:
        yield _OTHER_PRECISION.filled(theirs=theirs, ours=dtype)
