"""What every result shares: tables, display and the fit interface."""
