# NeMo's HellaSwag data module, packed as NeMo packs: in order, split across packs, with a cap.
sources:
  - path: ../data/hellaswag.jsonl
tokenizer: demo
target: packed
seq_length: 64
pack_split: true
max_packs: 1000
