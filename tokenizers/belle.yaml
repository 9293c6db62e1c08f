# BELLE's own trainer (train/src/sample_generator.py). No BOS; each turn is encoded alone.
user: "Human: \n{text}\n\nAssistant: \n"
answer: "{text}{eos}"
