"""A seeded part of tools/sweep/templates.py, and proof that its judge can fail."""

import random
from datetime import date

import pytest
from transformers import AutoTokenizer

from tools.sweep.dialogues import DIALOGUES
from tools.sweep.judge import REFUSED, RIGHT, WRONG, Sample, judge
from tools.sweep.templates import our_samples, sweep, trl_templates
from tools.sweep.vocabulary import stops_of, write_model

TRL = {path.stem: path for path in trl_templates()}
# Each of these needs a rule that the others do not.
HARD = ["gptoss", "gemma4", "glm4moe", "inkling", "qwen3_5_nothink", "cohere2"]
HARD_ASSETS = [
    "deepseek-ai-DeepSeek-V3.2",
    "CohereForAI-c4ai-command-r7b-12-2024-tool_use",
    "NousResearch-Hermes-2-Pro-Llama-3-8B-tool_use",
    "upstage-Solar-Open-100B",
    "mistralai-Mistral-Nemo-Instruct-2407",
]
DRAWN = random.Random(0).sample(sorted(set(TRL) - set(HARD)), 8)
NEEDED = {
    "gptoss": ["reasoning", "call", "final call", "reasoning and call"],
    "deepseek-ai-DeepSeek-V3.2": list(DIALOGUES),
    "mistralai-Mistral-Nemo-Instruct-2407": ["calls without ids"],
}


@pytest.mark.parametrize("name", HARD + DRAWN + HARD_ASSETS)
def test_nothing_is_wrong_or_needlessly_refused(request, name):
    verdicts = sweep(TRL.get(name) or request.getfixturevalue("assets") / f"templates/{name}.jinja")
    assert {case: v for case, v in verdicts.items() if v.kind in (WRONG, REFUSED)} == {}
    assert all(verdicts[case].kind == RIGHT for case in ["one turn", *NEEDED.get(name, [])])


def test_the_judge_finds_each_kind_of_fault(tmp_path):
    source, model = TRL["qwen3"].read_text("utf-8"), tmp_path / "model"
    write_model(model, source, tells_stops=False)
    tokenizer = AutoTokenizer.from_pretrained(model)
    good = our_samples(model, date.today())["reasoning twice"]
    ids, labels, notes = good.ids, good.labels, good.notes
    trained = [place for place, label in enumerate(labels) if label != -100]

    def kind(sample):
        return judge(tokenizer, stops_of(source), DIALOGUES["reasoning twice"], sample).kind

    def flipped(place):
        label = ids[place] if labels[place] == -100 else -100
        return Sample(ids, [*labels[:place], label, *labels[place + 1 :]], notes)

    assert (kind(good), kind("no reason")) == (RIGHT, REFUSED)
    edges = [trained[0] - 1, trained[0], trained[1], trained[-1], trained[-1] + 1]
    faults = [*map(flipped, edges), Sample(ids[1:], labels[1:], notes), Sample(ids, labels, [])]
    assert [kind(fault) for fault in faults] == [WRONG] * len(faults)
