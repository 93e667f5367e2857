"""An answer for each whole recording."""
