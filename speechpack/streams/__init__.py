"""A module per kind of stream: how its rows are counted and made."""
