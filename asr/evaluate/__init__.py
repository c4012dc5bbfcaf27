"""Scoring a model on a corpus."""
