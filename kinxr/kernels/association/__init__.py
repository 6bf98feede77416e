"""Kernels that test and fit a variant against a trait."""
