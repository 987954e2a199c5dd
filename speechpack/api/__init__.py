"""What users' programs hold: an open bundle, a mix, and a front end, with the sound behind them."""
