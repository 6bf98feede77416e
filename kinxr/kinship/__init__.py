"""Log-likelihood ratios of pairs of samples: as a matrix, as a search, and for a list."""
