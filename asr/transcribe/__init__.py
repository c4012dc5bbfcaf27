"""From recordings to a `Transcript`."""
