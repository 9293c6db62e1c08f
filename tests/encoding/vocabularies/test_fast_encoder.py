"""fastokens is used only on the pipelines that pass here."""

from converters.encoding.vocabularies.tokenizer_json import PipelineVocabulary


def test_other_pipelines_keep_the_reference(tiny_model):
    assert not PipelineVocabulary((tiny_model / "tokenizer.json").read_bytes(), fast=True).is_fast
