"""Whether a decoded window can be trusted, and what to do if not."""
