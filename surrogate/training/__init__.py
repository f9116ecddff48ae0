"""Training with Lightning, from a campaign to a checkpoint or a network."""
