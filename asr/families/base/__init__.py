"""What a family implements, and the parts that families share."""
