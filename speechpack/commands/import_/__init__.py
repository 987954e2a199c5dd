"""``import``: other tools' files, or several bundles, into one bundle."""
