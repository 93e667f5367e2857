"""The place at which released pickles look for their classes."""
