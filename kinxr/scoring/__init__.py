"""Pair sets, the scorers of calls and of likelihoods, and the one search."""
