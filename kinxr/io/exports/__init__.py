"""Writing genotypes for other programs: one module for each."""
