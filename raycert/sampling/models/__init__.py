"""Users' models, from their builders and checkpoints to one module that gives logits."""

from raycert.sampling.models.classifier import Classifier, state_digest
from raycert.sampling.models.loading import fresh_classifier, load_classifier

__all__ = ["Classifier", "fresh_classifier", "load_classifier", "state_digest"]
