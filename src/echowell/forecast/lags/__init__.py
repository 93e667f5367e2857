"""The forecaster's head of lags and a reservoir."""
