"""Learns which control tokens end a template's answers, and which begin another turn."""

from dataclasses import dataclass
from itertools import takewhile
from os.path import commonprefix

from converters.core.conversation import Conversation, Role
from converters.encoding.templates.base import not_renderable
from converters.encoding.templates.jinja import probes
from converters.encoding.templates.jinja.control_strings import ControlStrings
from converters.encoding.templates.jinja.renderer import JinjaRenderer

_FOLLOWERS: tuple[Role, ...] = ("user", "assistant", "system")


@dataclass(frozen=True)
class TurnEnds:
    stops: frozenset[str]
    openers: frozenset[str]  # an answer that reaches one of these has no stop
    # If the template has no end-of-turn token: what stops an answer, by whether it is a call.
    supplied: dict[bool, str]
    usual: str  # stands in where a template forgets the stop of some answers


def learn_turn_ends(
    renderer: JinjaRenderer, controls: ControlStrings, configured: set[str], always_prompts: bool
) -> TurnEnds:
    """`configured` are the model's EOS tokens. They often lack the one that ends a turn."""

    def after(conversation: Conversation, mark: str, following: str = "") -> list[str]:
        return controls.found_in(probes.gap_after(renderer.attempt(conversation), mark, following))

    stops = set(configured)
    between, final = (
        after(probes.TWO_ROUNDS, probes.A1, probes.Q2),
        after(probes.TWO_ROUNDS, probes.A2),
    )
    if not between:
        raise not_renderable("no special token of the tokenizer follows an answer")
    if not stops.intersection(between, final):
        # Command R closes a response and then the turn. The stop is the last of such tokens.
        prompt = _prompt_controls(renderer, controls)
        before_prompt = takewhile(lambda token: token not in prompt[:1], _shared(between, final))
        ending = list(before_prompt)[-1:]
        if always_prompts:  # then it is the first of those that follow a question too
            ending = _shared(final[::-1], after(probes.QUESTION, probes.Q1)[::-1])[-1:]
        stops.add((ending or between)[0])
    if final and stops.isdisjoint(final):  # gpt-oss ends the last answer with a token of its own
        stops.add(final[-1])

    closing = {token for gap in (between, final) for token in gap[: _end_of_turn(gap, stops)]}
    gaps = (
        after(probes.dialogue("user", "assistant", role), probes.A1, probes.Q2)
        for role in _FOLLOWERS
    )
    openers = {token for gap in gaps for token in gap[_end_of_turn(gap, stops) :][:1]}
    openers -= closing | stops

    answered = after(probes.with_calls(1), probes.VALUES[0], probes.RESULTS[0])
    if stops.isdisjoint(answered) and not always_prompts:
        own = _shared(answered, after(probes.FINAL_CALL, probes.VALUES[0]))
        two_calls = probes.gap_after(renderer.attempt(probes.with_calls(2)), probes.VALUES[0])
        # A token that also stands between two calls ends a call, but not the turn.
        inside = two_calls.partition(probes.NAMES[1])[0] if probes.VALUES[1] in two_calls else ""
        if own and own[-1] not in inside and own[-1] not in openers:
            stops.add(own[-1])
        elif not final:
            stops.update(answered[len(own) :][:1])

    supplied = {}
    opening = controls.found_in(renderer.attempt(probes.TWO_ROUNDS).partition(probes.Q1)[0])
    # GLM: an answer ends where the next turn's marker begins.
    if not final or between == opening[-1:]:
        for is_call, gap in ((False, between), (True, answered + between)):
            supplied[is_call] = next(token for token in gap if token in stops)
    usual = next(token for token in between + final if token in stops)
    return TurnEnds(frozenset(stops), frozenset(openers - stops), supplied, usual)


def _prompt_controls(renderer: JinjaRenderer, controls: ControlStrings) -> list[str]:
    unprompted, prompted = (
        controls.found_in(renderer.attempt(probes.QUESTION, flag)) for flag in (False, True)
    )
    return prompted[len(_shared(unprompted, prompted)) :]


def _shared(one: list[str], other: list[str]) -> list[str]:
    return list(commonprefix([one, other]))


def _end_of_turn(gap: list[str], stops: set[str]) -> int:
    """The place after the first stop, or 0."""
    return next((place for place, token in enumerate(gap, 1) if token in stops), 0)
