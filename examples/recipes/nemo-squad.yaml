# NeMo's SQuAD data module.
sources:
  - path: ../data/squad.json  # or, for all its splits, hub: rajpurkar/squad
tokenizer: demo
template: plain
target: shifted
seq_length: 1024
