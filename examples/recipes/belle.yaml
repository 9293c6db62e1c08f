# MindFormers' belle_preprocess.py.
sources:
  - path: ../chat_zh.jsonl
tokenizer: demo  # yours: Baichuan2's tokenizer.model
template: baichuan2
seq_length: 512
