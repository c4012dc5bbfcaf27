"""Argument parsing and printing. Torch is imported only once the arguments are known to be right."""
