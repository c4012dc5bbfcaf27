"""Timestamps from cross-attention or CTC forced alignment, as pure functions."""
