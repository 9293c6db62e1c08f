"""Finding the answers takes work in proportion to a dialogue's length."""

from datetime import date
from itertools import groupby

import pytest
from tokenizers import Tokenizer

from converters.encoding.templates.jinja.renderer import JinjaRenderer
from tests.encoding.jinja_support import call, chatml, said
from tools.sweep.dialogues import Dialogue
from tools.sweep.templates import encoder_of, sample_of

TEXT = "{{ m.content }}{% for c in m.tool_calls %}{{ c.function | tojson }}{% endfor %}"
END = "<|im_end|>"
# The prompt holds the number of the turn.
NUMBERED = (
    "{% for m in messages %}<|im_start|>{{ m.role }} {{ loop.index }}\n" + TEXT + "<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}"
    "<|im_start|>assistant {{ messages | length + 1 }}\n{% endif %}"
)
# No control token parts a question from its answer.
UNPARTED = (
    "{% for m in messages %}{% if m.role == 'user' %}<s>Q: {{ m.content }}\nA:"
    "{% else %}{{ m.content }}</s>{% endif %}{% endfor %}"
)
WITH_IDS = chatml(TEXT + "{{ m.tool_call_id }}")
FORGETS_STOP = chatml(TEXT).replace(END, "{% if not m.tool_calls %}<|im_end|>{% endif %}")
CALL = '{"name": "look", "arguments": {}}'


def exchange(n):
    return [said("user", f"Question {n}"), said("assistant", f"Answer {n}")]


def tool_round(result):
    def turns(n):
        link = "id_" + "".join("abcdefghij"[int(digit)] for digit in f"{n:04}")
        calling = said("assistant", "", tool_calls=[call("look") | {"id": link}])
        question, answer = exchange(n)
        return [question, calling, said("tool", result, tool_call_id=link), answer]

    return turns


CASES = {
    "plain": (chatml(TEXT), exchange, ["Answer {}" + END]),
    "numbered": (NUMBERED, exchange, ["Answer {}" + END]),
    "unparted": (UNPARTED, exchange, ["Answer {}</s>"]),
    "call ids": (WITH_IDS, tool_round("Seen"), [CALL + END, "Answer {}" + END]),
    "empty results": (WITH_IDS, tool_round(""), [CALL + END, "Answer {}" + END]),
    "no stop": (FORGETS_STOP, tool_round("Seen"), [CALL + END, "Answer {}" + END]),
}


@pytest.mark.parametrize("case", CASES)
def test_four_times_the_turns_render_about_four_times_the_messages(stand_in, monkeypatch, case):
    template, turns, trained = CASES[case]
    model, real, work = stand_in(template), JinjaRenderer.render, []
    encoder = encoder_of(model, date(2025, 1, 1), compiles=False)

    def counted(self, conversation, *flags):
        work[-1] += len(conversation.messages)
        return real(self, conversation, *flags)

    monkeypatch.setattr(JinjaRenderer, "render", counted)
    for rounds in (128, 512):
        work.append(0)
        sample = sample_of(encoder, Dialogue([m for n in range(rounds) for m in turns(n)]))
    assert work[1] < 5 * work[0]

    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    runs = (list(run) for is_on, run in groupby(sample.labels, (-100).__ne__) if is_on)
    assert [tokenizer.decode(run, skip_special_tokens=False) for run in runs] == [
        text.replace("Answer {}", f"Answer {n}") for n in range(512) for text in trained
    ]


def test_labels_do_not_depend_on_an_earlier_record(stand_in):
    """This prompt opens the answer only for some dialogues, though all turns look the same."""
    opening = "{% if m.role == 'assistant' %}<think>{% endif %}"
    sometimes = "{% if add_generation_prompt and messages | length > 5 %}<think>{% endif %}"
    model = stand_in(chatml(opening + TEXT) + sometimes)
    questions = [said("user", "Well?")]
    short, long = (Dialogue(questions * n + exchange(0)) for n in (0, 6))
    fresh, used = (encoder_of(model, date(2025, 1, 1), compiles=True) for _ in range(2))
    sample_of(used, short)
    sample = sample_of(used, long)
    assert sample == sample_of(fresh, long)
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    trained = [label for label in sample.labels if label != -100]
    assert tokenizer.decode(trained, skip_special_tokens=False) == "Answer 0" + END
