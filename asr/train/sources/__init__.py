"""Where the model of a run comes from, and how it is saved."""
