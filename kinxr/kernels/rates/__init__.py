"""Kernels for the distribution of Λ."""
