"""Corpus readers, batching and augmentation."""
