"""Attention or CTC to times, as pure functions."""
