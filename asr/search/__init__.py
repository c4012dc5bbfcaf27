"""From a model's scores to token sequences."""
