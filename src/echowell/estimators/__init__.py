"""The scikit-learn estimators, which join a reservoir to a readout."""
