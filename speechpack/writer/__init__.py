"""``speechpack.Writer``."""
