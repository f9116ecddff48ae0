# The default network: a correction to the logarithm of diffusion theory.
#   mcgpu-surrogate fit --config default --data.store STORE.zarr
seed_everything: 0
model:
  design: physics
  hidden: [64, 64, 64]
data:
  test: 0.1
  validation: 0.05
trainer:
  max_epochs: 40  # of 100 steps each
  devices: 1
