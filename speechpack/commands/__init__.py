"""A module or package for each command. Its function does all that the command does, and returns the report."""
