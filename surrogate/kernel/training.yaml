# The Lightning CLI's settings for the shipped kernel, which `mcgpu-surrogate rebuild kernel` uses.
seed_everything: 0
model:
  hidden: [48, 48, 48]
  learning_rate: 0.004
  weight_decay: 0.08
  smoothing: 0.1
data:
  batch_size: 384
  steps_per_epoch: 500
trainer:
  max_epochs: 40
  devices: 1
  accelerator: cpu  # a step of so small a network is no faster on a GPU
  logger: false
  enable_model_summary: false
