"""Tokenizers, normalisers and error rates."""
