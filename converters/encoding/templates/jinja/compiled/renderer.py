"""Renders a dialogue from a trace of its shape where one holds, and with Jinja otherwise.

Both give the same text, so it does not matter which traces a worker happens to have.
"""

from collections.abc import Hashable
from typing import Any

from converters.core.conversation import Conversation
from converters.core.errors import MindshardError
from converters.encoding.templates.jinja.compiled.cache import ShapeTraces, TraceCache
from converters.encoding.templates.jinja.compiled.slots import with_slots
from converters.encoding.templates.jinja.compiled.trace import Trace
from converters.encoding.templates.jinja.compiled.tracer import Tracer, Untraceable
from converters.encoding.templates.jinja.compiled.tracing_sandbox import tracing_template
from converters.encoding.templates.jinja.renderer import JinjaRenderer

# A trace costs several renderings, so a shape is traced ever more seldom: at these misses.
_TRACED_AT = frozenset({3, 6, 12, 24, 48, 96, 192, 384})
_BYTES_OF_AN_ENTRY = 250  # about: a step with its operands, or a slot in a shape


class CompiledRenderer:
    def __init__(self, jinja: JinjaRenderer, traces: TraceCache) -> None:
        self._jinja, self._traces = jinja, traces

    def render(self, conversation: Conversation) -> str:
        slots: list[Any] = []
        shape = repr(with_slots(self._jinja.record(conversation), slots.append))
        return self.render_shape(conversation, shape, slots)

    def render_shape(self, conversation: Conversation, shape: Hashable, slots: list[Any]) -> str:
        """For a caller that knows them: for ordinary text they are the roles and the texts."""
        traces = self._traces
        if (known := traces.shapes.get((self, shape))) is None:
            traces.make_room(_BYTES_OF_AN_ENTRY * (1 + len(slots)))
            known = traces.shapes[self, shape] = ShapeTraces()
        for trace in known.traces:
            if (filled := trace.fill(slots)) is not None:
                if traces.count_filled():
                    self._check(filled, self._jinja.attempt(conversation))
                return filled
        rendered = self._jinja.render(conversation)
        known.misses += 1
        if known.misses in _TRACED_AT and (new := self._trace(conversation, slots)):
            self._check(new.fill(slots), rendered)
            # A step may keep Jinja's context, and with it the texts of this dialogue.
            traces.make_room(_BYTES_OF_AN_ENTRY * len(new.constants) + 8 * len(rendered))
            known.traces.append(new)
        return rendered

    def _trace(self, conversation: Conversation, slots: list[Any]) -> Trace | None:
        if (template := tracing_template(self._jinja.source)) is None:
            return None
        tracer = Tracer(slots)
        stand_ins = iter(tracer.slots)
        record = with_slots(self._jinja.record(conversation), lambda _: next(stand_ins))
        try:
            return tracer.finish(self._jinja.run(template, record))
        except (Untraceable, Exception):  # a stand-in is not taken everywhere that a text is
            return None

    def _check(self, filled: str | None, expected: str) -> None:
        if filled != expected:
            raise MindshardError(
                f"Template {self._jinja.name}: its compiled form and Jinja give different text "
                "for some of these records. Run again with --encoder reference."
            )
