# SmolLM2-135M as MindFormers' legacy Llama.
# Two ranks take two micro-batches of one row each.
seed: 0
run_mode: finetune
use_parallel: True
trainer: {type: CausalLanguageModelingTrainer, model_name: llama}
runner_config: {epochs: 1, batch_size: 1, gradient_accumulation_steps: 2, sink_mode: True, sink_size: 1}
runner_wrapper: {type: MFTrainOneStepCell, scale_sense: 1.0, use_clip_grad: True}
optimizer: {type: AdamW, betas: [0.9, 0.95], eps: 1.e-8, weight_decay: 0.1}
lr_schedule: {type: CosineWithWarmUpLR, learning_rate: 1.e-4, warmup_steps: 2, total_steps: -1}
parallel: {parallel_mode: 1, full_batch: False}
parallel_config: {data_parallel: 2}
train_dataset: &train_dataset
  data_loader: {type: MindDataset, shuffle: True}
train_dataset_task: {type: CausalLanguageModelDataset, dataset_config: *train_dataset}
callbacks: [{type: MFLossMonitor}]
model:
  arch: {type: LlamaForCausalLM}
  model_config:
    type: LlamaConfig
    seq_length: 256
    num_layers: 30
    hidden_size: 576
    intermediate_size: 1536
    num_heads: 9
    n_kv_heads: 3
    vocab_size: 49152
    rms_norm_eps: 1.e-5
    theta: 100000
    tie_word_embeddings: True
    compute_dtype: float32
    param_init_type: float32
