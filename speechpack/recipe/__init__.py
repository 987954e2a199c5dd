"""YAML to frozen, validated settings, and the built-in recipes."""
