"""Files: those that users bring, and saved models."""
