# FastChat's vicuna_v1.1.
join: true
start: "{bos}"
default_system: >-
  A chat between a curious user and an artificial intelligence assistant.
  The assistant gives helpful, detailed, and polite answers to the user's questions.
system: "{text} "
user: "USER: {text} "
answer_header: "ASSISTANT: "
answer: "{text}{eos}"
