"""Joining, selecting from and describing cohorts, whatever file they came from."""
