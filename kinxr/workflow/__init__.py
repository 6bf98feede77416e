"""Whole analyses, put together from the layers below."""
