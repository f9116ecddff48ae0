"""The shipped network of the radial kernel, and the forward model that it gives any probe."""
