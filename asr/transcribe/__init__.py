"""From recordings to transcripts and their files."""
