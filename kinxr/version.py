"""The package version, which results and stores record."""

__version__ = "0.1.0"
