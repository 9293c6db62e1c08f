"""Learns how a template wants its messages: the first spelling in which a probe comes out whole."""

from converters.encoding.templates.base import not_renderable
from converters.encoding.templates.jinja import probes
from converters.encoding.templates.jinja.renderer import JinjaRenderer


def in_its_dialect(renderer: JinjaRenderer, always_has_tools: bool) -> JinjaRenderer:
    """Raises DroppedRecord if the template does not render a dialogue of texts alone."""
    renderer = _for_text_dialogues(renderer, always_has_tools)
    spellings = (
        renderer.with_dialect(arguments_as_text=as_text, omits_empty_content=omits)
        for omits in (False, True)
        for as_text in (False, True)
    )
    renderer = max(spellings, key=lambda one: _parts_shown(one.attempt(probes.with_calls(1))))
    names = _needs_result_names(renderer)
    return renderer.with_dialect(
        needs_result_names=names, needs_call_ids=_needs_ids(renderer, names)
    )


def _for_text_dialogues(renderer: JinjaRenderer, always_has_tools: bool) -> JinjaRenderer:
    no_tools: tuple[object, ...] = (probes.TOOLS,) if always_has_tools else (None, [])
    spellings = [
        renderer.with_dialect(no_tools=tools, content_as_parts=as_parts)
        for tools in no_tools
        for as_parts in (False, True)
    ]
    for spelling in spellings:
        rendered = spelling.attempt(probes.TWO_ROUNDS)
        if all(message.content in rendered for message in probes.TWO_ROUNDS.messages):
            return spelling
    spellings[0].render(probes.TWO_ROUNDS)  # the template's own error says more
    raise not_renderable("the template leaves messages out or changes them")


def _parts_shown(rendered: str) -> int:
    # A Python literal, or JSON inside JSON, is not what the template means to write.
    misspelt = (f"{{'{probes.KEY}': '{probes.VALUES[0]}", f'\\"{probes.VALUES[0]}')
    if any(text in rendered for text in misspelt):
        return 0
    return sum(mark in rendered for mark in (*probes.NAMES, *probes.VALUES, *probes.RESULTS))


def _needs_result_names(renderer: JinjaRenderer) -> bool:
    named, bare = (renderer.attempt(probes.with_calls(1, names=flag)) for flag in (True, False))
    return _parts_shown(bare) < _parts_shown(named)


def _needs_ids(renderer: JinjaRenderer, names: bool) -> bool:
    for count in (1, 2):
        linked, bare = (renderer.attempt(probes.with_calls(count, f, names)) for f in (True, False))
        # Where the text changes but is no shorter, a result is credited to the wrong call.
        mixes_up = bare != linked and len(bare) == len(linked)
        if mixes_up or _parts_shown(bare) < _parts_shown(linked):
            return True
    return False
