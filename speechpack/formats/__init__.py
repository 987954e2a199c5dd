"""Other toolkits' files of features and of statistics."""
