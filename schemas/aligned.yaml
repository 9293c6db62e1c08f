# Rows of seq_length + 1. Each label stands at its own token, and the model shifts them.
layout: aligned
columns: {input_ids: tokens, labels: labels}
trainers:
  mindformers.yaml: |
    # For legacy models that shift the labels: Baichuan2, Llama 2 and 3, Qwen 2, Yi, InternLM.
    seed: $seed
    train_dataset: &train_dataset
      data_loader: {type: MindDataset, $dataset, shuffle: True}
      input_columns: [input_ids, labels]
      construct_args_key: [input_ids, labels]
      num_parallel_workers: 1
      drop_remainder: True
      seed: $seed
    train_dataset_task: {type: CausalLanguageModelDataset, dataset_config: *train_dataset}
    model:
      model_config: {seq_length: $seq_length, pad_token_id: $pad, ignore_token_id: -100}
