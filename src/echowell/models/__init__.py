"""Fitted models: frozen objects that predict from checked input, and know nothing of fitting."""
