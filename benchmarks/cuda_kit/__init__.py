"""Ten minutes of tests and figures on a GPU node that has no network. See docs/cuda-kit.md."""
