"""What every layer shares: errors, the ledger, limits, sizes, arrays, settings and progress."""
