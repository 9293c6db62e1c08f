# Question and answer on lines of their own, between BOS and EOS.
join: true
start: "{bos?}"
user: "\n{text}\n"
system: "\n{text}"
answer: "{text}\n{eos}"
