"""Runs a template on stand-ins. Each operation on one becomes a step, done by Jinja's own code."""

from collections.abc import Callable, Iterable
from functools import lru_cache, wraps
from types import BuiltinMethodType, GeneratorType
from typing import Any

from jinja2 import Template, nodes
from jinja2.runtime import Context, Macro
from jinja2.sandbox import safe_range
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

from converters.encoding.templates.jinja.compiled.tracer import (
    Traced,
    TracedMethod,
    Untraceable,
    apply,
    concatenated,
    has_stand_in,
)
from converters.encoding.templates.jinja.sandbox import Sandbox

# Jinja's code for these joins or escapes text in ways that pass us by.
_UNTRACEABLE = (nodes.Block, nodes.EvalContextModifier)
_TYPE_TESTS = frozenset(
    {"defined", "undefined", "none", "boolean", "true", "false", "string", "number", "integer"}
    | {"float", "mapping", "sequence", "iterable", "callable"}
)
# They move the members of a list, and look at one only through the sandbox or its truth.
_MOVING_FILTERS = frozenset(
    {"length", "count", "list", "first", "last", "reverse", "items", "default", "d", "map"}
    | {"select", "reject", "selectattr", "rejectattr"}
)
_SCOPES = ("_loop_vars", "_block_vars")  # that Jinja passes along with a call


@lru_cache(16)
def tracing_template(source: str) -> Template | None:
    """None if no rendering of it can be traced."""
    sandbox = _TracingSandbox()
    parsed = sandbox.parse(source)
    is_random = any(f.name == "random" for f in parsed.find_all(nodes.Filter)) or any(
        name.name == "lipsum" for name in parsed.find_all(nodes.Name)
    )
    if is_random or any(parsed.find(kind) for kind in _UNTRACEABLE):
        return None
    return sandbox.from_string(_TildeAsFilter().visit(parsed).set_environment(sandbox))


class _TildeAsFilter(NodeTransformer):
    """The sandbox has no hook for `a ~ b`."""

    def visit_Concat(self, node: nodes.Concat) -> nodes.Filter:
        first, *others = (self.visit(operand) for operand in node.nodes)
        return nodes.Filter(first, "~", others, [], None, None, lineno=node.lineno)


class _Written(str):
    """Carries a stand-in through the `str()` that Jinja puts around all output."""

    traced: Traced

    def __str__(self) -> str:
        return self


class _TracingSandbox(Sandbox):
    intercepted_binops = frozenset(Sandbox.default_binop_table)
    intercepted_unops = frozenset(Sandbox.default_unop_table)

    def __init__(self) -> None:
        super().__init__()
        self._real = Sandbox()
        self.finalize = _written
        self.filters = {name: _filter(name, real) for name, real in self.filters.items()}
        self.filters["~"] = lambda *operands: concatenated(map(_as_text, operands))
        self.tests = {name: _test(name, real) for name, real in self.tests.items()}

    @staticmethod
    def concat(output: Iterable[Any]) -> Any:
        return concatenated(text.traced if type(text) is _Written else text for text in output)

    def getattr(self, obj: Any, attribute: str) -> Any:
        if not isinstance(obj, Traced):
            return super().getattr(obj, attribute)
        if obj.kind is str:  # the sandbox allows a method by the type alone
            method = self._real.getattr("", attribute)
            if type(method) is BuiltinMethodType and method.__self__ == "":
                return TracedMethod(obj, attribute)
        return apply(self._real.getattr, obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, Traced) or has_stand_in(argument):
            return apply(self._real.getitem, obj, argument)
        return super().getitem(obj, argument)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "+" and _kind(left) is _kind(right) is str:
            return concatenated([left, right])
        if operator == "+" and type(left) is type(right) is list:
            return left + right
        return apply(self.binop_table[operator], left, right)

    def call_unop(self, context: Context, operator: str, arg: Any) -> Any:
        return apply(self.unop_table[operator], arg)

    def call(self, context: Context, function: Any, /, *operands: Any, **options: Any) -> Any:
        own = {name: value for name, value in options.items() if name not in _SCOPES}
        if isinstance(function, TracedMethod):
            return apply(function.function, function.text, *operands, **own)
        if isinstance(function, Traced):
            if function.kind is not BuiltinMethodType:
                raise Untraceable
            return apply(_call, function, *operands, **own)
        owner = function.__self__ if type(function) is BuiltinMethodType else None
        if type(owner) is str:
            return apply(function, *operands, **own)
        if function is safe_range:
            operands = tuple(n.pinned() if isinstance(n, Traced) else n for n in operands)
        # These only hand their operands on, or look one up as a key.
        hands_on = isinstance(function, Macro) or type(owner) is dict
        only_stores = function in (Namespace, dict) and not operands
        if not (hands_on or only_stores) and has_stand_in([operands, own]):
            raise Untraceable
        return super().call(context, function, *operands, **options)


def _call(method: Callable[..., Any], /, *operands: Any, **options: Any) -> Any:
    return method(*operands, **options)


def _kind(value: Any) -> type:
    return value.kind if isinstance(value, Traced) else type(value)


def _as_text(value: Any) -> Any:
    return value if _kind(value) is str else apply(str, value)


def _written(value: Any) -> Any:
    text = _as_text(value)
    if not isinstance(text, Traced):
        return text
    written = _Written()
    written.traced = text
    return written


def _filter(name: str, real: Callable[..., Any]) -> Callable[..., Any]:
    subject = int(hasattr(real, "jinja_pass_arg"))  # after the context, if it takes one

    @wraps(real)
    def traced(*operands: Any, **options: Any) -> Any:
        given = [*operands, *options.values()]
        if name in _MOVING_FILTERS and not any(isinstance(value, Traced) for value in given):
            return real(*operands, **options)
        if name == "join" and isinstance(operands[subject], GeneratorType):  # it takes them all
            operands = (*operands[:subject], list(operands[subject]), *operands[subject + 1 :])
        return apply(real, *operands, **options)

    return traced


def _test(name: str, real: Any) -> Callable[..., Any]:
    @wraps(real)
    def traced(value: Any, *operands: Any, **options: Any) -> Any:
        if name in _TYPE_TESTS:  # the step that gave the value has checked its type
            value = value.example() if isinstance(value, Traced) else value
            return real(value, *operands, **options)
        return apply(real, value, *operands, **options)

    return traced
