# GLM-4's build_single_message: marker, newline and text, each encoded alone. There is no
# end-of-turn token: an answer stops by predicting <|user|>, so one closes the conversation too.
tokenizer_classes: [ChatGLM4Tokenizer]
markers:
  gmask: "[gMASK]"
  sop: <sop>
  system: <|system|>
  user: <|user|>
  assistant: <|assistant|>
start: "{gmask}{sop}"
system: ["{system}\n", "{text}"]
user: ["{user}\n", "{text}"]
answer_header: "{assistant}"
answer: ["\n", "{text}"]  # the generation prompt ends before the newline
end: "{user}"
stop_label: user
ranks:
  count: 151329
  pattern: >-
    (?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+
  special_tokens:
    - <|endoftext|>
    - "[MASK]"
    - "[gMASK]"
    - "[sMASK]"
    - <sop>
    - <eop>
    - <|system|>
    - <|user|>
    - <|assistant|>
    - <|observation|>
    - <|begin_of_image|>
    - <|end_of_image|>
    - <|begin_of_video|>
    - <|end_of_video|>
  eos: <|endoftext|>
  pad: <|endoftext|>
