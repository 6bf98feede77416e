"""The terms of a fitted model: frequencies, ancestry, missing heterozygotes and errors."""
