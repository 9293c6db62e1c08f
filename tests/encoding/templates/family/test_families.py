"""Each family against its maker's definition, and each kind of vocabulary against its own code."""

import pytest
from sentencepiece import SentencePieceProcessor

from converters import MindshardError
from converters.preview.detokenizer import find_detokenizer
from converters.sets.manifests import read_output
from tests.support import DEMO, DEMO_MODEL, chat

MESSAGES = [
    {"role": role, "content": content}
    for role, content in [
        ("system", "Be brief."),
        ("user", " Café 12345？\n"),
        ("assistant", "\n你好"),
        ("user", "c"),
        ("assistant", "It is"),
    ]
]
RECORD = {"messages": MESSAGES}
VICUNA = (
    "A chat between a curious user and an artificial intelligence assistant. "
    "The assistant gives helpful, detailed, and polite answers to the user's questions."
)
ALPACA = (
    "Below is an instruction that describes a task{}. "
    "Write a response that appropriately completes the request.\n\n### Instruction:\nq\n\n{}"
    "### Response:a"
)
FURTHER = ", paired with an input that provides further context"


@pytest.mark.parametrize("vocabulary", ["demo", "llama2"])
@pytest.mark.parametrize(
    ("family", "record", "pieces"),
    [
        (
            "belle",
            chat("q", "a", "c", "d"),
            ["Human: \nq\n\nAssistant: \n", "a", 2, "Human: \nc\n\nAssistant: \n", "d", 2],
        ),
        ("alpaca", {"instruction": "q", "output": "a"}, [1, ALPACA.format("", ""), 2]),
        (
            "alpaca",
            {"instruction": "q", "input": "x", "output": "a"},
            [1, ALPACA.format(FURTHER, "### Input:\nx\n\n"), 2],
        ),
        (
            "vicuna",
            chat("q", "a", "c", "d"),
            [1, f"{VICUNA} USER: q ASSISTANT: a", 2, "USER: c ASSISTANT: d", 2],
        ),
        (
            "llama2",
            RECORD,
            [
                *(1, "[INST] <<SYS>>\nBe brief.\n<</SYS>>\n\n Café 12345？ [/INST] 你好 ", 2),
                *(1, "[INST] c [/INST] It is ", 2),
            ],
        ),
    ],
)
def test_sentencepiece_families(request, converted, vocabulary, family, record, pieces):
    model = DEMO_MODEL
    if vocabulary == "llama2":
        model = request.getfixturevalue("assets") / "tokenizers/llama2/tokenizer.model"
    encode = SentencePieceProcessor(str(model)).encode
    expected = [token for p in pieces for token in (encode(p) if isinstance(p, str) else [p])]
    result = converted([record], tokenizer=model.parent, template=family, seq_length=512)
    assert result.samples[0][0] == expected


def test_a_family_can_append_tokens_to_a_vocabulary(converted):
    family = {"user": "{text}", "answer": "{text}{eos}"}
    plain = converted([chat("q", "a")], template=family)
    assert "appended_tokens" not in (plain.folder / "manifest.json").read_text()
    size = DEMO.get_piece_size()
    family |= {"markers": {"end": "<end>"}, "answer": "{text}{end}"}
    family["appended_tokens"] = {"after": size, "tokens": ["<unused>", "<end>"]}
    result = converted([chat("<end>", "a")], template=family)
    assert result.samples[0][0] == [*DEMO.encode("<end>"), *DEMO.encode("a"), size + 1]
    assert (
        find_detokenizer(read_output(result.folder / "manifest.json"), None).name(size + 1)
        == "<end>"
    )
    family["appended_tokens"]["after"] += 1
    with pytest.raises(MindshardError, match="needs the token '<end>'"):
        converted([chat("q", "a")], template=family)


def test_a_users_family_file_and_its_mistakes(converted, tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text('\ufeffuser: "{{问}}{text}"\r\nanswer: "{text}{eos}"\r\n', "utf-8")
    question, answer = DEMO.encode("{问}{x}"), [*DEMO.encode("a"), 7]
    result = converted([chat("{x}", "a")], template=path, eos_id=7)
    assert result.samples == [(question + answer, [-100] * len(question) + answer)]
    for text, message in [
        ('user: "{text}"\nanswr: "{text}"', "Did you mean `answer`"),
        ('user: "{txt}"\nanswer: "{text}"', "not under `markers`"),
        ('user: "{text}"\nanswer: "{eos}"', "lacks {text}"),
    ]:
        path.write_text(text)
        with pytest.raises(MindshardError, match=message):
            converted([chat("q", "a")], template=path)


def test_odd_dialogues_get_a_reason(converted):
    call = chat("q", '{"name": "f", "arguments": {}}', roles=["human", "function_call"])
    records = [chat("q", "q", "a", roles=["human", "human", "gpt"]), call, chat("q", "a")]
    assert converted(records, template="llama2").manifest.counts.dropped == {"not_renderable": 2}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (DEMO_MODEL.read_bytes()[:1000], "not a whole SentencePiece model"),
        (b"", "not a whole SentencePiece model"),
        (b'{"model": 1}', "tokenizer.json"),
        (b"IQ== 0\nIg== 1\n", "2 tiktoken ranks"),
        (DEMO_MODEL.read_bytes(), "no chat template.*--template"),
        (None, "no such tokenizer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_tokenizers(converted, tmp_path, content, message):
    if content is not None:
        (tmp_path / "v.model").write_bytes(content)
    with pytest.raises(MindshardError, match=message):
        converted([chat("q", "a")], tokenizer=tmp_path / "v.model")
