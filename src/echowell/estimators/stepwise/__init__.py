"""Estimators that give an answer at every step of a series."""
