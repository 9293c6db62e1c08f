# `shifted`, with a dense causal mask of shape [1, seq_length, seq_length] in which 1 means blocked.
# It is large and the same in every row: meant for mock data.
layout: shifted
columns:
  input_ids: tokens
  labels: labels
  loss_mask: loss_mask
  position_ids: positions
  attention_mask: causal_mask
trainers:
  mindformers.yaml: |
    # For mcore models in the graph trainer.
    seed: $seed
    use_legacy: False
    train_dataset: &train_dataset
      data_loader: {type: MindDataset, $dataset, shuffle: True}
      input_columns: [input_ids, labels, loss_mask, position_ids, attention_mask]
      construct_args_key: [input_ids, labels, loss_mask, position_ids, attention_mask]
      num_parallel_workers: 1
      drop_remainder: True
      seed: $seed
    train_dataset_task: {type: CausalLanguageModelDataset, dataset_config: *train_dataset}
    model:
      model_config: {seq_length: $seq_length, pad_token_id: $pad, ignore_token_id: -100}
    # Each 1 in front is the data-parallel size.
    parallel: {full_batch: False, dataset_strategy: [[1, 1], [1, 1], [1, 1], [1, 1], [1, 1, 1, 1]]}
