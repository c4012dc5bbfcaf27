"""Attention to word times, as pure functions."""
