"""The forecaster's head of memories: leaky units, a wide random layer, and one readout for all series."""
