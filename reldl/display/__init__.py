"""Notebook views, plots and the report."""
