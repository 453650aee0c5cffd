"""The smoothed classifier as an object, to serve or to explore. It needs torch, and never Ray."""

from raycert.serving.functions import certify, predict
from raycert.serving.loading import load
from raycert.serving.smoothed import Smoothed

__all__ = ["Smoothed", "certify", "load", "predict"]
