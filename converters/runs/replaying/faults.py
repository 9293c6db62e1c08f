"""The faults that `doctor` finds in a job, as warnings of its replay."""

from collections.abc import Iterator

from converters.checks.doctor.diagnosis import diagnose
from converters.core.notices import Notice, warning
from converters.sets.locate import PathName

_FAULT = warning(
    "job_has_fault",
    "The job has the fault {code}: {problem} These figures are no reference for a sound job.",
    "{fix}",
    manual="See [the faults that doctor finds](doctor.md#faults).",
)

# The set may lie elsewhere on the job's host. Reading the order has compared the shards' names.
_OF_THIS_HOST = ("file-mode", "files-not-found", "files-not-named")


def faults_of(path: PathName, train_config: PathName) -> Iterator[Notice]:
    for finding in diagnose(path, train_config).findings:
        if finding.severity == "fault" and finding.code not in _OF_THIS_HOST:
            yield _FAULT.filled(code=finding.code, problem=finding.problem, fix=finding.fix)
