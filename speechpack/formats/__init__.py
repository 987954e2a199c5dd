"""Other toolkits' file formats: Kaldi archives and files of statistics."""
