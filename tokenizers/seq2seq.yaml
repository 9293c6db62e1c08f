# The default for the seq2seq target, as T5 was trained: no markers, and EOS after each side.
system: ["{text}", "\n"]
user: "{text}"
answer_header: "{eos}"
answer: "{text}{eos}"
