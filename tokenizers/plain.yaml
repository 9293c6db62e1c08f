# No markers: BOS if the model has one, then question and answer, each encoded alone. With affixes
# this is LongLLaMA's instruction format, and as it stands NeMo's for SQuAD.
start: "{bos?}"
user: "{text}"
answer: "{text}{eos}"
