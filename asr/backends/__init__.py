"""What makes a model fast on one kind of device. It is applied from outside, and knows no model family."""
