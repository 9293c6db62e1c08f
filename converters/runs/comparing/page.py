"""One self-contained HTML page about two runs."""

from importlib.resources import files
from pathlib import Path

from converters.core.files import PathName
from converters.preview.pages import page_environment
from converters.runs.comparing.alignment import Alignment
from converters.runs.comparing.charts import HEIGHT, WIDTH, Chart, Curve, chart
from converters.runs.comparing.result import Comparison
from converters.runs.comparing.thresholds import MEAN_LOSS
from converters.runs.logs.log import Log

MARK = b'<meta name="generator" content="mindshard compare-logs'
_STYLES = ("reference", "other")


def write_page(
    output: PathName, result: Comparison, aligned: Alignment, logs: tuple[Log, Log]
) -> None:
    template = files(__package__).joinpath("page.html").read_text("utf-8")
    text = (
        page_environment()
        .from_string(template)
        .render(
            result=result,
            names=dict(zip(_STYLES, (log.name for log in logs), strict=True)),
            charts=[*filter(None, _charts(aligned, logs, result.first_difference))],
            width=WIDTH,
            height=HEIGHT,
        )
    )
    path = Path(output).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def _charts(aligned: Alignment, logs: tuple[Log, Log], marked: int | None) -> list[Chart | None]:
    """Of the compared steps: beside a long job, a short replay would shrink to a dot."""
    steps, reference, other = aligned.loss
    first, last = steps[0] - aligned.spans[0] + 1, int(steps[-1])

    def of_logs(column: str, leads: tuple[int, int]) -> list[Curve]:
        curves = []
        for style, log, lead in zip(_STYLES, logs, leads, strict=True):
            shown = log.only((first <= log.steps + lead) & (log.steps + lead <= last))
            curves.append(Curve(style, shown.steps + lead, getattr(shown, column)))
        return curves

    allowed = MEAN_LOSS.around(reference)
    curves = {
        "Loss": [Curve("reference", steps, reference), Curve("other", steps, other)],
        "Difference of the losses": [
            Curve("threshold", steps, allowed),
            Curve("threshold", steps, -allowed),
            Curve("difference", steps, other - reference),
        ],
        "Gradient norm": of_logs("grad_norm", (0, 0)),
        "Learning rate": of_logs("lr", aligned.lr_leads),
    }
    return [chart(title, own, last, marked) for title, own in curves.items()]
