"""Kernels that decode, weigh and count genotypes."""
