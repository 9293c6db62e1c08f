sources:
  - path: chat.jsonl
    filters: ["chars(conversations.*.value) > 5"]
tokenizer: demo
template: baichuan2
target: packed
seq_length: 96
pack_slots: 4
