"""Runs ``prepare``: plan, execute, resume, and account for every input."""
