"""The app: its page and its routes."""
