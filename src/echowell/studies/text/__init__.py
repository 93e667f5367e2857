"""Cabessa's "Efficient Text Classification with Echo State Networks" (slides, 2021)."""
