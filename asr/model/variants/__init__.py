"""Optional parts of the model, each behind one seam. The builder chooses among them."""
