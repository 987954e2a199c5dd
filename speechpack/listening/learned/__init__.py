"""An aligner and a voice check that learn from a bundle's own speech. They need no pretrained weights."""
