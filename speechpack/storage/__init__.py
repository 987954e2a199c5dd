"""Files, with no knowledge of speech: where their bytes lie, how they are read, and how outputs replace them."""
