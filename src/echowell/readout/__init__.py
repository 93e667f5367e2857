"""The readout: the W and c that minimise ‖Y - X W - c‖² + λ ‖W‖², summed over rows.

X holds the features and Y the targets, a row for each example; c is the intercept and λ the ridge.
"""
