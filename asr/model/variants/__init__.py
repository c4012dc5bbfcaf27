"""Optional parts of the model. The builder chooses among them."""
