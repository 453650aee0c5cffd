"""Training base classifiers under their noise."""
