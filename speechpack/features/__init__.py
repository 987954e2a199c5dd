"""Pure functions from samples to features. Time is on the first axis."""
