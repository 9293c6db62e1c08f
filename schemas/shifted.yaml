# Rows of seq_length. labels[t] is the token after input_ids[t], and nothing shifts them again.
layout: shifted
columns: {input_ids: tokens, labels: labels, loss_mask: loss_mask, position_ids: positions}
trainers:
  mindformers.yaml: |
    # For mcore models (Qwen3, DeepSeek-V3) in the graph trainer.
    seed: $seed
    use_legacy: False
    train_dataset: &train_dataset
      data_loader: {type: MindDataset, $dataset, shuffle: True}
      input_columns: [input_ids, labels, loss_mask, position_ids]
      construct_args_key: [input_ids, labels, loss_mask, position_ids]
      num_parallel_workers: 1
      drop_remainder: True
      seed: $seed
    train_dataset_task: {type: CausalLanguageModelDataset, dataset_config: *train_dataset}
    model:
      model_config: {seq_length: $seq_length, pad_token_id: $pad, ignore_token_id: -100}
    # Each 1 in front is the data-parallel size.
    parallel: {full_batch: False, dataset_strategy: [[1, 1], [1, 1], [1, 1], [1, 1]]}
  mindformers-pynative.yaml: |
    # For the PyNative trainer.
    training: {seed: $seed}
    train_dataset:
      dataloader:
        type: MindDataset
        dataset_files: $files
        column_names: [input_ids, labels, loss_mask, position_ids]
        shuffle: true
      num_parallel_workers: 1
      drop_remainder: true
    model: {seq_length: $seq_length, pad_token_id: $pad, ignore_token_id: -100}
  mindformers-legacy.yaml: |
    # For GLM-4 and ChatGLM, and for legacy Llama and Qwen 2, which this tells not to shift.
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
      model_config: {seq_length: $seq_length, pad_token_id: $pad, ignore_token_id: -100, input_sliced_sig: True}
