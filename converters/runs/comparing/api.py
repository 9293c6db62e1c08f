"""`compare_logs`: whether two runs agree, where they first differ, and why."""

import os
from dataclasses import replace

from converters.core.errors import MindshardError
from converters.core.files import PathName
from converters.core.files.addresses import refuse_addresses
from converters.core.files.own_files import check_replaceable
from converters.core.notices import Notices, remark, warning
from converters.runs.comparing import caveats, page, thresholds
from converters.runs.comparing.alignment import Alignment, align
from converters.runs.comparing.causes import explain
from converters.runs.comparing.fitting import fitting_runs
from converters.runs.comparing.result import Comparison, LogSummary
from converters.runs.logs.log import GRAPH, Log, is_given
from converters.runs.logs.reading import read_log

_NO_LM_LOSS = warning(
    "log_has_no_lm_loss",
    "{log}: has no lm_loss, so its loss includes the MoE or MTP loss, which the replay's does not.",
    "Set print_separate_loss: True in the job.",
)
_LM_LOSS = remark("lm_loss_compared", "{log}: its lm_loss is compared.")


def compare_logs(
    first: PathName,
    second: PathName,
    output: PathName | None = None,
) -> Comparison:
    """Line up two logs, or a log and a replay, and apply MindFormers' thresholds.

    Relative differences are to the replay, or else to `first`. `output` gets a page of the curves.
    """
    refuse_addresses(first, second, output)
    if output:
        check_replaceable(output, page.MARK, "page of compare-logs")
    one, two = read_log(os.fspath(first)), read_log(os.fspath(second))
    given = _with_loss_like(one, two), _with_loss_like(two, one)
    logs = (given[1], given[0]) if two.heading and not one.heading else given
    logs = logs[0], _with_certain_rates(*logs)
    aligned = align(*logs)
    if not len(aligned.spans):
        raise _nothing_in_common(*given)

    checks = thresholds.run_checks(aligned, logs)
    notices, difference, explanation = Notices(), None, None
    notices.extend(caveats.caveats(aligned, logs))
    if any(check.holds is False for check in checks):
        difference = thresholds.first_difference(aligned, logs)
        explanation = explain(*logs, difference.step)
    else:
        notices.extend(caveats.despite_agreement(aligned, logs))
    differences = aligned.loss.finite.absolute
    result = Comparison(
        agree=difference is None,
        first_difference=difference.step if difference else None,
        difference=difference.text if difference else None,
        cause=explanation.cause if explanation else None,
        explanation=explanation.text if explanation else None,
        remedy=explanation.remedy if explanation else None,
        compared_steps=int(aligned.spans.sum()),
        largest_loss_difference=float(differences.max()) if len(differences) else None,
        logs=[_summary(log, aligned) for log in given],
        checks=checks,
        warnings=notices.warnings,
        remarks=notices.remarks,
    )
    if output:
        page.write_page(output, result, aligned, logs)
    return result


def _with_loss_like(log: Log, other: Log) -> Log:
    """The graph trainer's `loss` includes the MoE and MTP losses, which some others leave out."""
    is_asked = bool(other.heading and other.heading.loss_name == "lm_loss")
    has_it = is_given(log.lm_loss)
    if (is_asked or other.writer.logs_language_loss) and has_it.any():
        notices = [*log.notices, _LM_LOSS.filled(log=log.name)]
        return replace(log, loss=log.lm_loss, notices=notices).only(has_it)
    if is_asked and log.writer == GRAPH:
        return replace(log, notices=[*log.notices, _NO_LM_LOSS.filled(log=log.name)])
    return log


def _with_certain_rates(reference: Log, log: Log) -> Log:
    """Rates that are a step ahead may be so only in the log. Early losses can show otherwise."""
    if [run.mistake for run in fitting_runs(reference, log)] != ["schedule"]:
        return log
    return replace(log, writer=log.writer._replace(lr_leads=log.writer.lr_leads[:1]))


def _first_step(log: Log) -> int:
    return int(log.steps[0] - log.spans[0] + 1)


def _summary(log: Log, aligned: Alignment) -> LogSummary:
    uncompared = caveats.uncompared_steps(log, aligned)
    return LogSummary(log.name, log.writer.name, _first_step(log), int(log.steps[-1]), uncompared)


def _nothing_in_common(*logs: Log) -> MindshardError:
    def described(log: Log) -> str:
        span, steps = log.spans.max(), f"steps {_first_step(log):,} to {log.steps[-1]:,}"
        if span > 1:
            return f"{log.name} has means over {span:,} steps, for {steps}"
        return f"{log.name} has {len(log.steps):,} of the {steps}"

    return MindshardError(
        f"The logs have no step in common: {', and '.join(map(described, logs))}. A mean can be "
        "compared only with all of its steps. Log each step on one side (logging_steps=1, or "
        "sink_size: 1), or compare each log with a replay that is long enough."
    )
