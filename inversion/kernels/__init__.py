"""The solver's hot loops, each compiled from one source for NumPy and for CuPy arrays."""
