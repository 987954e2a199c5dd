"""Corpus layouts. Each yields the same record, and none decodes audio."""
