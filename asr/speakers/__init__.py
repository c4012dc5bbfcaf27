"""Who spoke each word: a speaker encoder, clustering, and calls with a channel for each side."""
