"""Which pieces of a rendering are trained: the same for records of one shape and weights."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from converters.core.notices import Notice, warning
from converters.encoding.spans import Span, control
from converters.encoding.templates.jinja.answers.locator import AnswerMap, LocatedAnswer
from converters.encoding.vocabularies.base import AddedToken

_STOP_SUPPLIED = warning(
    "stop_supplied",
    "{count} answers have no stop token in the template's rendering, so the usual one is trained "
    "after them.",
    "Check with `mindshard inspect` that the template ends them rightly.",
)


@dataclass(frozen=True)
class TrainedPieces:
    answers: list[tuple[int, LocatedAnswer | str]]  # the trained ones, with their message numbers
    spans: list[Span]  # one for each piece, but only those of control tokens are final
    is_text_trained: list[bool]
    does_text_continue: list[bool]
    notes: list[Notice]


def trained_pieces(
    answer_map: AnswerMap, weights: Sequence[bool], added: Mapping[str, AddedToken]
) -> TrainedPieces:
    answers = [(number, answer) for number, answer in answer_map.answers.items() if weights[number]]
    located = [answer for _, answer in answers if isinstance(answer, LocatedAnswer)]
    trained = _within(located, len(answer_map.pieces))
    labels = {answer.stop: added[answer.stop_label].id for answer in located if answer.stop_label}
    spans = [Span("")] * len(trained)
    for place, text in zip(range(1, len(spans), 2), answer_map.pieces[1::2], strict=True):
        is_trained = trained[place] and place not in labels
        spans[place] = control(added[text].id, is_trained, labels.get(place))
    continues = [place > 0 for place in range(0, len(spans), 2)]
    notes = [_STOP_SUPPLIED for answer in located if answer.lacks_stop]
    return TrainedPieces(answers, spans, trained[::2], continues, notes)


def _within(answers: Iterable[LocatedAnswer], pieces: int) -> list[bool]:
    trained = [False] * pieces
    for answer in answers:
        trained[answer.first : answer.stop + 1] = [True] * (answer.stop + 1 - answer.first)
    return trained
