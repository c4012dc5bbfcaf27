"""Shares models and processors between the visitors of a server. It knows nothing of HTTP."""
