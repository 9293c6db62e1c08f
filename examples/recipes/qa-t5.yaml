# The question-and-answer preprocessor, for T5.
sources:
  - path: ../data/instructions.jsonl
    filters: ["instruction matches [ -~]*$"]  # T5 cannot spell Chinese
    affixes: {question: ["task: ", ""]}
tokenizer: google-t5/t5-small
target: seq2seq
truncate: left
seq_length: 64
target_length: 16
