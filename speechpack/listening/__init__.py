"""Pretrained recognisers (the ``listen`` extra), and the comparison of what they hear with a text."""
