# `aligned` under the column names that MindFormers' Qwen 1.5, 2 and 2.5 YAMLs list.
layout: aligned
columns: {input_ids: tokens, target_ids: labels, attention_mask: attention_mask}
trainers:
  mindformers.yaml: |
    # For the legacy Qwen 1.5, 2 and 2.5 models.
    seed: $seed
    train_dataset: &train_dataset
      data_loader: {type: MindDataset, $dataset, shuffle: True}
      input_columns: [input_ids, target_ids, attention_mask]
      construct_args_key: [input_ids, labels]
      num_parallel_workers: 1
      drop_remainder: True
      seed: $seed
    train_dataset_task: {type: CausalLanguageModelDataset, dataset_config: *train_dataset}
    model:
      model_config: {seq_length: $seq_length, pad_token_id: $pad, ignore_token_id: -100}
