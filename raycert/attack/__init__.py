"""Attacks on the smoothed classifier, which put its certificates to the test."""
