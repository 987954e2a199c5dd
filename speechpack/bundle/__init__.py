"""The bundle format: its schema, its only writer and its only reader."""
