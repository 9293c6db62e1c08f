# Qwen 1's make_context: ChatML with role, newline and text encoded apart, and a system text.
tokenizer_classes: [QWenTokenizer]
markers: {im_start: <|im_start|>, im_end: <|im_end|>}
default_system: You are a helpful assistant.
system: ["{im_start}system", "\n", "{text}{im_end}\n"]
user: ["{im_start}user", "\n", "{text}{im_end}\n"]
answer_header: ["{im_start}assistant", "\n"]
answer: "{text}{im_end}"
after_answer: "\n"
ranks:
  count: 151643
  pattern: >-
    (?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+
  nfc: true
  special_tokens: [<|endoftext|>, <|im_start|>, <|im_end|>]
  numbered_tokens: ["<|extra_{}|>", 0, 204]
  eos: <|endoftext|>
  pad: <|endoftext|>
