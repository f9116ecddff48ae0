"""Media: from a few parameters to optical properties at each wavelength."""
