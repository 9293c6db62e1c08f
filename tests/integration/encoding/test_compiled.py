"""Compiled templates give what Jinja gives, whatever a template asks of a text."""

import random

import pytest
from transformers.utils.chat_template_utils import render_jinja_template

from converters.core.conversation import Conversation, Message
from converters.encoding.templates.jinja.compiled.cache import TraceCache
from tests.encoding.jinja_support import said
from tests.encoding.templates.jinja.test_compiled import compiled_renderer
from tools.sweep.awkward import compare
from tools.sweep.templates import trl_templates

TRL = {path.stem: path for path in trl_templates()}
USUAL = ["Usual words", "Other words", "Fresh words", "Later words"]
RARE = ["", " ", "x", " x\n", "rare", "rare words", "a</think>b", '"<&\\', "7", "ß" * 40, "a b c"]
COMPILED = [
    "{{ t | trim }}{{ t | tojson }}{{ t | e }}{{ t | upper }}{{ t[1:3] }}{{ t | length }}",
    "{{ 'yes' if t == 'rare' else t }}",
    "{{ 'yes' if 'rare' != t else t }}",
    "{{ 'yes' if t in ['x', 'rare'] else t }}",
    "{{ 'yes' if t is in 'a rare one' else t }}",
    "{{ 'yes' if [t] == ['x'] else t }}",
    "{{ 'yes' if t < 'A' else t }}",
    "{{ t or 'empty' }}{{ t | default('empty', true) }}",
    "{{ 'long' if t | length > 20 else t }}",
    "{{ 'yes' if t.startswith(('rare', ' ')) else t }}",
    "{{ t.split('</think>')[-1] if '</think>' in t else t }}",
    "{{ t.split()[2] is defined }}",
    "{% set f = t.strip %}{{ f() if f else 'no' }}{{ t.nothing is defined }}",
    "{% for word in t.split() %}{{ loop.revindex }}{{ word }}{% endfor %}",
    "{% for word in t.split() | select('ne', 'b') %}{{ loop.length }}{{ word }}{% endfor %}",
    "{% for n in range(t | length) %}-{% endfor %}",
    "{{ {'rare': 'yes'}.get(t[:1], 'no') }}{{ {'x': 'yes'}[t] }}",
    "{{ 'yes' if (t ~ 1) == 'x1' else t ~ none }}{{ '%s!' % t }}{{ [t, 1] }}",
    "{{ ('<' | safe) + t }}{{ (t | safe) + '<' }}{{ ((t | safe) ~ '') + '<' }}",
    "{% macro m(a) %}{{ a }}!{% endmacro %}{{ 'yes' if m(t) == 'x!' else m(t) | trim }}",
    "{% set b %} {{ t }}{% endset %}{{ 'yes' if b.strip() == 'x' else b }}",
    "{% filter upper %}a{{ t }}{% endfilter %}",
    "{% set ns = namespace(a=t) %}{% set ns.a = ns.a + '!' %}{{ ns.a.endswith('x!') }}",
    "{{ messages | selectattr('content', 'eq', 'x') | list | length }}",
    "{{ messages | map(attribute='content') | select | join('+') }}",
    "{{ messages | tojson }}{{ t | int(-1) + 1 }}",
]
LEFT_TO_JINJA = [
    "{{ 'yes' if t in 'a rare one' else t }}",
    "{% for sign in t %}{{ sign }}-{% endfor %}",
    "{{ '{}!'.format(t) }}",
    "{{ namespace(a=t) }}",
    "{% autoescape true %}{{ t }}{% endautoescape %}",
    "{{ messages | map(attribute='content') | sort | first }}",
]


@pytest.mark.parametrize("body", COMPILED + LEFT_TO_JINJA)
def test_a_rare_text_gets_what_transformers_gives(body):
    source, traces = "{% set t = messages[0].content %}" + body, TraceCache()
    renderer, texts = compiled_renderer(source, traces), [*USUAL, *USUAL[:1] * 3, *RARE * 3, *USUAL]
    found = [renderer.render(Conversation([Message("user", text)])) for text in texts]
    expected, _ = render_jinja_template([[said("user", t)] for t in texts], chat_template=source)
    assert found == expected
    assert bool(traces.filled) == (body in COMPILED)


@pytest.mark.parametrize("name", ["qwen3", "gptoss", *random.Random(1).sample(sorted(TRL), 2)])
def test_awkward_texts_give_the_same_samples(name):
    counts, different = compare(TRL[name].read_text("utf-8"), rounds=5, seed=0)
    assert different == []
    assert counts["compiled"] > 20
