"""The steps of ``parents``."""
