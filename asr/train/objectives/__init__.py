"""Losses. Each is a function of one shared forward pass, and none lives in the model."""
