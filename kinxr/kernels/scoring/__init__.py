"""Kernels that score pairs."""
