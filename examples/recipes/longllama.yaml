# LongLLaMA's data_processing.py: instructions and chat, filtered, mixed and padded at random.
sources:
  - name: instructions
    path: ../data/instructions.jsonl
    weight: 0.4
    fields: {question: instruction, input: input, answer: output}
    template: plain
    affixes:
      question: ["TASK: ", "\n"]
      input: ["INPUT: ", "\n"]
      answer: ["ANSWER: ", ""]
  - name: chat
    path: ../chat_zh.jsonl
    weight: 0.6
    fields: {conversation: conversations, role: from, content: value}
    roles: {gpt: assistant, "*": user}
    filters:
      - conversations.all.value matches [^<>]*$
      - tokens(conversations.*.value) < 400
    replace:
      - {pattern: 示例助手, by: 助手}
    template:
      start: ["{bos}", "You are a helpful assistant.\n"]
      user: ["\nUSER: ", "{text}"]
      answer_header: "\nASSISTANT: "
      answer: "{text}{eos}"
tokenizer: demo  # yours: Llama 2's tokenizer.model
max_prompt_tokens: 96
max_answer_tokens: 128
seq_length: 191  # its max_total_length, less one
padding: random
seed: 42
