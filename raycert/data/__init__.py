"""Reads a sweep's dataset, whatever it is stored as, one example at a time.

`open_dataset` gives the `Examples`, and `survey` checks them before any is sampled. Other packages
may also use the modules `columns`, `files`, `frames`, `placeholder`, `preparing`, `spooled`,
`unlabelled` and `seeding`, the last of which imports torch.
"""

from raycert.data.examples import Example, Examples
from raycert.data.features import features_of
from raycert.data.named import describe, stored_files
from raycert.data.sources import open_dataset
from raycert.data.surveying import Survey, survey

__all__ = [
    "Example",
    "Examples",
    "Survey",
    "describe",
    "features_of",
    "open_dataset",
    "stored_files",
    "survey",
]
