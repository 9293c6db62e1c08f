from converters.preview.dry_run import dry_run
from tests.encoding.test_document_end import DIALOGUE, TEXT
from tests.support import SMOLLM, reference_tokenizer, write_jsonl


def test_a_chat_stop_is_warned_of_until_the_user_chooses(converted, tmp_path):
    tokenizer = reference_tokenizer(SMOLLM)
    end, stop = tokenizer.convert_tokens_to_ids(["<|endoftext|>", "<|im_end|>"])
    result = converted([TEXT], tokenizer=SMOLLM)
    (warning,) = result.manifest.warnings
    assert f"in <|endoftext|>, pass --document-end-id {end}." in warning
    assert result.samples[0][0] == [*tokenizer.encode("你好"), stop]
    data = write_jsonl(tmp_path / "text.jsonl", [TEXT])
    assert dry_run(data, tokenizer=SMOLLM).warnings == [warning]

    for chosen in ({"document_end_id": stop}, {"eos_id": end}):
        assert not converted([TEXT], tokenizer=SMOLLM, **chosen).manifest.warnings
    assert not converted([DIALOGUE], tokenizer=SMOLLM).manifest.warnings
    assert not converted([TEXT]).manifest.warnings
