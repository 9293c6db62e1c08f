# `shifted`, with several samples a row. actual_seq_len holds where each ends, and must come last.
layout: packed
columns:
  input_ids: tokens
  labels: labels
  loss_mask: loss_mask
  position_ids: positions
  actual_seq_len: sample_ends
trainers:
  mindformers.yaml: |
    # For mcore models in the graph trainer. It adds no row offsets to actual_seq_len, so each
    # micro-batch must be one row. The PyNative trainer has no such limit.
    runner_config: {batch_size: 1}
    seed: $seed
    use_legacy: False
    train_dataset: &train_dataset
      data_loader: {type: MindDataset, $dataset, shuffle: True}
      input_columns: [input_ids, labels, loss_mask, position_ids, actual_seq_len]
      construct_args_key: [input_ids, labels, loss_mask, position_ids, actual_seq_len]
      num_parallel_workers: 1
      drop_remainder: True
      seed: $seed
    train_dataset_task: {type: CausalLanguageModelDataset, dataset_config: *train_dataset}
    model:
      model_config: {seq_length: $seq_length, pad_token_id: $pad, ignore_token_id: -100, use_flash_attention: true, use_eod_attn_mask_compression: true}
    # Each 1 in front is the data-parallel size.
    parallel: {full_batch: False, dataset_strategy: [[1, 1], [1, 1], [1, 1], [1, 1], [1, 1]]}
  mindformers-pynative.yaml: |
    # For the PyNative trainer.
    training: {seed: $seed}
    train_dataset:
      dataloader:
        type: MindDataset
        dataset_files: $files
        column_names: [input_ids, labels, loss_mask, position_ids, actual_seq_len]
        shuffle: true
      num_parallel_workers: 1
      drop_remainder: true
    model: {seq_length: $seq_length, pad_token_id: $pad, ignore_token_id: -100, use_flash_attention: true, use_eod_attn_mask_compression: true}
