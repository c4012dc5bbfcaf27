"""One module for each measurement.

Its `measure(bench, **settings)` yields the rows of a table, and each setting becomes a flag, with its default.
"""
