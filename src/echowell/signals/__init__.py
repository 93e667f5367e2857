"""An answer at every step of a signal: outputs, labels and alarms."""
