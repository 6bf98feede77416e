"""The names that opening.py still imports."""
