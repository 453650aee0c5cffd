"""Datasets, read one example at a time. Only a builder or a download imports torch."""

from raycert.data.examples import Example, Examples
from raycert.data.named import describe, stored_files
from raycert.data.sources import open_dataset
from raycert.data.surveying import Survey, survey

__all__ = ["Example", "Examples", "Survey", "describe", "open_dataset", "stored_files", "survey"]
