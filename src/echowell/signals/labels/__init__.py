"""A label at every step."""
