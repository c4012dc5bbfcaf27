"""Who spoke each word: a speaker encoder, clustering, names, and calls with a channel for each side."""
