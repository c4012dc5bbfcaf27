"""CPUs: int8 products, kernels chosen by timing, and no work on pruned beams."""
