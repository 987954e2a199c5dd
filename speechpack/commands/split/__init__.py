"""Train, dev and test parts."""
