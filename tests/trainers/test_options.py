"""Models and options of a job that change what it makes of the rows."""

import json

import pytest

from converters import MindshardError
from converters.checks.doctor.diagnosis import diagnose
from tests.jobs import LEGACY, MCORE, converted_for, edited

MODEL = "model.model_config."


def codes(folder, config):
    return {finding.code: finding.severity for finding in diagnose(folder, config).findings}


def warnings_of(folder):
    return " ".join(json.loads((folder / "manifest.json").read_bytes())["warnings"])


@pytest.mark.parametrize(
    "name", ["DeepseekV3ForCausalLM", "BloomLMHeadModel", "PanguAlphaHeadModel"]
)
def test_a_model_that_ignores_the_labels_is_refused(tmp_path, name):
    arch = {"model.arch.type": name}
    with pytest.raises(MindshardError, match="train on the prompts"):
        converted_for(tmp_path, LEGACY, arch)
    folder, config = converted_for(tmp_path)
    assert codes(folder, edited(config, arch)) == {"model": "fault"}


def test_the_mcore_deepseek_is_accepted(tmp_path):
    assert not codes(*converted_for(tmp_path, LEGACY, MCORE | {MODEL + "type": "DeepseekV3Config"}))


def test_mixtral_cannot_skip_its_shift(tmp_path):
    with pytest.raises(MindshardError, match="always shifts"):
        converted_for(tmp_path, LEGACY, {"model.arch.type": "MixtralForCausalLM"}, target="shifted")


def test_an_unknown_model_is_not_approved(tmp_path):
    folder, config = converted_for(tmp_path, LEGACY, {"model.arch.type": "MyLlamaForCausalLM"})
    assert "not known how MyLlamaForCausalLM" in warnings_of(folder)
    assert codes(folder, config) == {"unknown-model": "warning"}
