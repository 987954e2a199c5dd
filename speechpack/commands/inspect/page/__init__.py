"""The page of ``inspect --html``, on which a corpus is reviewed."""
