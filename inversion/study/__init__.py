"""A study file, and the spectra, models and references that it names."""
