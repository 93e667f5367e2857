"""Forecasts of one series or many."""
