"""Training base classifiers by noise augmentation."""
