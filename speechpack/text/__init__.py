"""Pure functions from transcripts to symbols and ids."""
