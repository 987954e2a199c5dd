"""The kinds of stream, which say how rows are counted and made, and the recipe that lists a bundle's streams."""
