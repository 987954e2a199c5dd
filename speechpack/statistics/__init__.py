"""Means, deviations and counts, and the files that other toolkits keep them in."""
