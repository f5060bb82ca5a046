"""Evaluating, explaining and monitoring a fitted model."""
