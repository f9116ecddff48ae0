"""A trained network: what it takes, how it predicts, how good it is, and its file. No torch."""
