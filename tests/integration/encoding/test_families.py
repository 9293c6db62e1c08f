"""Each family against its maker's definition, and each kind of vocabulary against its own code."""

from converters.preview.detokenizer import find_detokenizer
from converters.sets.manifests import read_output
from tests.encoding.templates.family.test_families import MESSAGES, RECORD
from tests.support import SMOLLM, chat, reference_tokenizer


def test_chatml_equals_a_makers_template(converted):
    expected = reference_tokenizer(SMOLLM).apply_chat_template(MESSAGES, return_dict=False)
    assert converted([RECORD], tokenizer=SMOLLM, template="chatml").samples[0][0] == expected


def test_llama3_ranks_equal_its_template(assets, converted):
    model = assets / "tokenizers/llama3.2-vision"
    source = (assets / "tokenizers/chat_templates/llama3.jinja").read_text()
    expected = reference_tokenizer(model).apply_chat_template(
        MESSAGES, chat_template=source, return_dict=False
    )
    for tokenizer, template in ((model / "original/tokenizer.model", None), (model, "llama3")):
        assert converted([RECORD], tokenizer=tokenizer, template=template).samples[0][0] == expected


def test_qwen_ranks_equal_its_later_tokenizer(assets, converted):
    reference = reference_tokenizer(assets / "tokenizers/qwen2.5")
    ranks, record = assets / "tokenizers/qwen-tiktoken", chat("Cafe\u0301 12345", "你好")
    turns = [
        ("system", "You are a helpful assistant."),
        ("user", "Café 12345"),
        ("assistant", "你好"),
    ]
    text = "".join(f"<|im_start|>{role}\n{content}<|im_end|>\n" for role, content in turns)
    assert converted([record], tokenizer=ranks).samples[0][0] == reference.encode(text)


def test_glm4_equals_mindformers_tokenizer(assets, converted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # importing MindFormers creates ./output
    from mindformers.models.glm2.glm4_tokenizer import ChatGLM4Tokenizer

    model = assets / "tokenizers/glm4"
    theirs = ChatGLM4Tokenizer(str(model / "tokenizer.model"))
    turns = [theirs.build_single_message(m["role"], "", m["content"]) for m in MESSAGES]
    expected = [*theirs.get_prefix_tokens(), *(token for turn in turns for token in turn), 151336]
    assert converted([RECORD], tokenizer=model).samples[0][0] == expected


def test_chatglm3_equals_mindformers_tokenizer(assets, converted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    from mindformers.models.glm2.glm3_tokenizer import ChatGLM3Tokenizer

    model = assets / "tokenizers/chatglm3"
    theirs = ChatGLM3Tokenizer(str(model / "tokenizer.model"))
    messages = [*MESSAGES[:-1], {"role": "assistant", "content": "people sop<|user|>"}]
    turns = [theirs.build_single_message(m["role"], "", m["content"]) for m in messages]
    user = theirs.get_command("<|user|>")
    expected = [*theirs.get_prefix_tokens(), *(token for turn in turns for token in turn), user]
    for settings in ({}, {"tokenizer": model / "tokenizer.model", "template": "chatglm3"}):
        result = converted([{"messages": messages}], **{"tokenizer": model} | settings)
        [(ids, labels)] = result.samples
        assert ids == expected
        assert [n for n in labels if n != -100] == [*turns[2][1:], user, *turns[4][1:], user]
    assert result.manifest.special_ids.vocab_size == theirs.vocab_size
    assert (
        find_detokenizer(read_output(result.folder / "manifest.json"), None).name(user)
        == "<|user|>"
    )
