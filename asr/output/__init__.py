"""Transcripts as files. Imports no torch."""
