# Meta's Llama 3 chat format, with texts trimmed as its chat template does.
strip: true
markers:
  bos: <|begin_of_text|>
  header: <|start_header_id|>
  end_header: <|end_header_id|>
  eot: <|eot_id|>
start: "{bos}"
system: ["{header}system{end_header}\n\n", "{text}{eot}"]
user: ["{header}user{end_header}\n\n", "{text}{eot}"]
answer_header: "{header}assistant{end_header}\n\n"
answer: "{text}{eot}"
ranks:
  count: 128000
  pattern: >-
    (?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+
  special_tokens:
    - <|begin_of_text|>
    - <|end_of_text|>
    - <|reserved_special_token_0|>
    - <|reserved_special_token_1|>
    - <|finetune_right_pad_id|>
    - <|step_id|>
    - <|start_header_id|>
    - <|end_header_id|>
    - <|eom_id|>
    - <|eot_id|>
    - <|python_tag|>
    - <|image|>
  numbered_tokens: ["<|reserved_special_token_{}|>", 2, 245]
  bos: <|begin_of_text|>
  eos: <|end_of_text|>
  pad: <|finetune_right_pad_id|>
