"""Timing a text that the user already has."""
