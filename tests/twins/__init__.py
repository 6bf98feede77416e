"""Slow, obvious versions of the statistics, written from the formulas. They import no kinxr."""
