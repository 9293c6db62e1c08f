# ChatML, as the templates of Qwen 2 and SmolLM2 write it, but with no system text of its own.
join: true
markers: {im_start: <|im_start|>, im_end: <|im_end|>}
system: "{im_start}system\n{text}{im_end}\n"
user: "{im_start}user\n{text}{im_end}\n"
answer_header: "{im_start}assistant\n"
answer: "{text}{im_end}"
after_answer: "\n"
