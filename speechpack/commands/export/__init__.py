"""``export``: a bundle as other tools read it."""
