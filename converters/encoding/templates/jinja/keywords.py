"""The strings that a template looks for in messages, such as `</think>` or `/no_think`."""

import re
from collections.abc import Iterator

from jinja2 import nodes

_SEARCH = re.compile(r"r?(find|index|partition|split)|(starts|ends)with|remove.*|replace|count")
# Even where no template looks for them, its generation prompt may open the block.
_ALWAYS = frozenset({"<think>", "</think>"})


def keywords_of(template: nodes.Template) -> frozenset[str]:
    variables = {
        assignment.target.name: assignment.node
        for assignment in template.find_all(nodes.Assign)
        if isinstance(assignment.target, nodes.Name)
    }
    sought = (variables.get(n.name) if isinstance(n, nodes.Name) else n for n in _sought(template))
    texts = (n.value for n in sought if isinstance(n, nodes.Const) and isinstance(n.value, str))
    # Plain words are keys of a message, and single signs are being escaped.
    return _ALWAYS.union(text for text in texts if len(text.strip()) > 2 and re.search(r"\W", text))


def _sought(template: nodes.Template) -> Iterator[nodes.Node]:
    for comparison in template.find_all(nodes.Compare):
        if comparison.ops[0].op in ("in", "notin"):
            yield comparison.expr
    for call in template.find_all(nodes.Call):
        if isinstance(call.node, nodes.Getattr) and _SEARCH.fullmatch(call.node.attr):
            yield from call.args[:1]
    for applied in template.find_all(nodes.Filter):
        if applied.name == "replace":
            yield from applied.args[:1]
