"""Estimators that give one answer for a whole sequence."""
