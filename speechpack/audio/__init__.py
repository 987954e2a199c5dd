"""Decodes audio files to checked float32 samples. An unusable file raises a fault with a reason code."""
