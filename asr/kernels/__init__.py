"""Faster leaf modules, and the choice between them."""
