# Stanford Alpaca's train.py, which encodes prompt and response as one string. It has one turn;
# here a further instruction follows the EOS directly.
join: true
start: "{bos}"
default_system: >-
  Below is an instruction that describes a task.
  Write a response that appropriately completes the request.
system: "{text}\n\n"
user: "### Instruction:\n{text}\n\n"
with_input:
  default_system: >-
    Below is an instruction that describes a task, paired with an input that provides further
    context. Write a response that appropriately completes the request.
  user: "### Instruction:\n{instruction}\n\n### Input:\n{input}\n\n"
answer_header: "### Response:"
answer: "{text}{eos}"
