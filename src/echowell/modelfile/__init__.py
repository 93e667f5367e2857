"""Fitted models to bytes, and back. docs/model-file.md specifies the format."""
