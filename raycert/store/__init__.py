"""A run's files. Others use `store.Store`, `journal`, `pending`, `manifest` and `schemas`."""
