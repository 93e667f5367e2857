"""What the four jobs share: the base estimator, classes, scales and evaluation."""
