# The question-and-answer preprocessor, for a causal model.
sources:
  - path: ../chat_zh.jsonl
tokenizer: demo
template: qa
truncate: left
seq_length: 64
