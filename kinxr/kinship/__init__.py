"""The kin analyses: short callers of the search, the scorers and the checks of a model."""
