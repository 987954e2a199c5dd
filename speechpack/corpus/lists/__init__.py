"""Lists of rows, in any syntax. ``rows`` is the one path from a row to an utterance."""
