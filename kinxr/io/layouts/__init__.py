"""Genotypes in text files, workbooks and frames: one module for each way of laying them out."""
