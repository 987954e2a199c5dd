"""What ``inspect`` tells people about a bundle."""
