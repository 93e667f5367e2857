"""The forecaster: its settings, the search for those left open, and its fit."""
