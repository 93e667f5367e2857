"""Jaeger (2012), "Long Short-Term Memory in Echo State Networks: Details of a Simulation Study"."""
