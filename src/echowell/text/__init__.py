"""Labels and scores for texts."""
