"""Faster ways to compute the same classifier."""
