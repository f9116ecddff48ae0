# The network of Lan, McClarren and Vishwanath, Biomed. Opt. Express 14, 4725 (2023):
# 3-10-30-80-50-11, ReLU, a sigmoid output on reflectance scaled to [0, 1], mean squared error.
# The paper names no optimiser, batch size or input scaling; those are ours.
#   mcgpu-surrogate fit --config paper --data.store STORE.zarr
seed_everything: 0
model:
  design: paper
  hidden: [10, 30, 80, 50]
  learning_rate: 0.02
  weight_decay: 0.01
data:
  test: 0.1
  validation: 0.0
trainer:
  max_epochs: 80  # of 100 steps each
