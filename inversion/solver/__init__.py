"""The batched solver: a search of candidates, then Levenberg–Marquardt, then limits."""
