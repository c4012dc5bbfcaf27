"""Every figure in the manual. Run `python -m benchmarks --help`."""
