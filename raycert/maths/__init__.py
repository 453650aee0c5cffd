"""The theorems and the statistics: pure functions on NumPy arrays."""
