"""The Transformer: its config, parts and decoding state."""
