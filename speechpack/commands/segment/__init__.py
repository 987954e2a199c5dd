"""``segment``: long recordings to a list of utterances."""
