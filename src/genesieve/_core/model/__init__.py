"""Models: weights for some genes, and the scale that they were read on. They score new samples."""

from genesieve._core.model.panel import NO_CALL, PanelModel, Prediction, probabilities
from genesieve._core.model.scores import ScoreModel
from genesieve._core.model.training import Trainer, fit_panel

__all__ = [
    "NO_CALL",
    "PanelModel",
    "Prediction",
    "ScoreModel",
    "Trainer",
    "fit_panel",
    "probabilities",
]
