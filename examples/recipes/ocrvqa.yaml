# llama-cookbook's OCRVQA dataset.
sources:
  - path: ../data/pictures.jsonl  # or hub: HuggingFaceM4/the_cauldron, with config: ocrvqa
    limit: 2000
tokenizer: HuggingFaceTB/SmolVLM-256M-Instruct  # or the folder of Llama 3.2 Vision
seq_length: 2048
test: 0.1
seed: 42
