"""An alarm for a signal that stops behaving as it did."""
