"""Checks of a model against the data, and the thresholds that follow from them."""
