# Meta's Llama 2 chat_completion: each exchange is one string between its own BOS and EOS.
join: true
strip: true
alternate: true
system_in_question: "<<SYS>>\n{system}\n<</SYS>>\n\n{text}"
user: "{bos}[INST] {text} [/INST]"
answer_header: " "
answer: "{text} {eos}"
