# For encoder-decoder models: input_ids is the source, of seq_length, and labels the target, of
# target_length. The model makes its decoder inputs from the labels.
layout: seq2seq
columns: {input_ids: tokens, attention_mask: attention_mask, labels: labels}
trainers:
  mindformers.yaml: |
    # MindFormers 2 ships no encoder-decoder model. This loads the rows for one of your own.
    seed: $seed
    train_dataset: &train_dataset
      data_loader: {type: MindDataset, $dataset, shuffle: True}
      input_columns: [input_ids, attention_mask, labels]
      construct_args_key: [input_ids, attention_mask, labels]
      num_parallel_workers: 1
      drop_remainder: True
      seed: $seed
    train_dataset_task: {type: CausalLanguageModelDataset, dataset_config: *train_dataset}
    model:
      model_config: {seq_length: $seq_length, pad_token_id: $pad, ignore_token_id: -100}
