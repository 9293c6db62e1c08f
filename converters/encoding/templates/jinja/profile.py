"""What a chat template writes around its messages, learned by rendering small dialogues."""

from dataclasses import dataclass
from os.path import commonprefix

import msgspec

from converters.core.conversation import Conversation, Message
from converters.encoding.templates.jinja import probes
from converters.encoding.templates.jinja.answers.turn_ends import TurnEnds, learn_turn_ends
from converters.encoding.templates.jinja.control_strings import ControlStrings
from converters.encoding.templates.jinja.renderer import JinjaRenderer
from converters.encoding.templates.jinja.skeleton import PLACEHOLDER
from converters.encoding.templates.jinja.tool_results import Wrapper, learn_wrapper
from converters.encoding.vocabularies.tokenizer import Tokenizer


@dataclass(frozen=True)
class TemplateProfile:
    renderer: JinjaRenderer  # which speaks the template's dialect
    controls: ControlStrings
    ends: TurnEnds
    implied_prompt: str  # if it never writes a generation prompt
    result_wrapper: Wrapper | None


def learn_markers(renderer: JinjaRenderer, tokenizer: Tokenizer) -> set[int]:
    """The added tokens that mark its turns. DeepSeek's are not marked special."""
    rendered = renderer.render(probes.TWO_ROUNDS)
    with_system = renderer.attempt(probes.dialogue("system", "user", "assistant"))
    turns, everywhere, calls = (
        PLACEHOLDER.sub("\0", text)
        for text in (
            probes.gap_after(rendered, probes.Q1),
            rendered + with_system,
            probes.gap_after(renderer.attempt(probes.with_calls(1)), probes.Q1),
        )
    )
    markers = {
        token.id
        for text, token in tokenizer.vocabulary.added.items()
        # A system text may only mention `<tool_call>`, and Gemma's newlines are added tokens.
        if (text in turns or (text in everywhere and text not in calls))
        and "think" not in text
        and not text.isspace()
    }
    return markers | _opener_of_results(renderer, tokenizer, markers | tokenizer.special_ids())


def _opener_of_results(renderer: JinjaRenderer, tokenizer: Tokenizer, known: set[int]) -> set[int]:
    """If no other control token parts a call from its result, this one must."""
    value, added = probes.VALUES[0], tokenizer.vocabulary.added
    gap = probes.gap_after(renderer.attempt(probes.with_calls(1)), value, probes.RESULTS[0])
    own = probes.gap_after(renderer.attempt(probes.FINAL_CALL), value).rstrip()
    in_gap = {text: token.id for text, token in added.items() if text in gap}
    if not gap.startswith(own) or not known.isdisjoint(in_gap.values()):
        return set()
    return {token for text, token in in_gap.items() if gap[len(own) :].lstrip().startswith(text)}


def learn_profile(
    renderer: JinjaRenderer, tokenizer: Tokenizer, controls: ControlStrings
) -> TemplateProfile:
    """Raises DroppedRecord if no token ends the template's answers."""
    stop_ids = {tokenizer.eos, *tokenizer.spec.configured_ids.get("eos", [])}
    eos = {text for text, token in tokenizer.vocabulary.added.items() if token.id in stop_ids}
    ignores_flag = renderer.attempt(probes.QUESTION) == renderer.attempt(probes.QUESTION, True)
    implied = _implied_prompt(renderer) if ignores_flag else ""
    ends = learn_turn_ends(renderer, controls, eos, ignores_flag and not implied)
    return TemplateProfile(renderer, controls, ends, implied, learn_wrapper(renderer))


def _implied_prompt(renderer: JinjaRenderer) -> str:
    """What comes before an answer but not after a last question, with reasoning or without."""
    closing = probes.gap_after(renderer.attempt(probes.QUESTION), probes.Q1)
    bare = Message("assistant", probes.A1)
    gaps = [
        probes.gap_after(rendered, probes.Q1, probes.A1)
        for answer in (bare, msgspec.structs.replace(bare, reasoning=probes.A1))
        if (rendered := renderer.attempt(Conversation([*probes.QUESTION.messages, answer])))
    ]
    header = commonprefix(gaps)
    rest = header[len(closing) :] if header.startswith(closing) else ""
    return rest if rest.strip() else ""
