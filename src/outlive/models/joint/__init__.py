"""A marker measured over time, alone or jointly with an event."""
