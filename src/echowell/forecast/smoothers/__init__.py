"""The forecaster's head of smoothers. No smoother is fitted to a series: every series runs through all."""
