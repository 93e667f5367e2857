"""An output at every step."""
