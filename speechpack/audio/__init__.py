"""A file to checked float32 samples, or a named reason why not."""
