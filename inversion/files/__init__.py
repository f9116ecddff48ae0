"""From the files that spectrometers write to corrected spectra on one wavelength grid."""
