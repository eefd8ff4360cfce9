"""The model of modules and markers: weighted sums of z-scores on the first cohort's scale."""

from dataclasses import dataclass

import numpy as np

from genesieve._core.matrix import Matrix, project
from genesieve._core.model import scale
from genesieve._core.types import Bools, Floats


@dataclass(frozen=True, eq=False)
class ScoreModel:
    """Scores are ``(values - centre) / spread @ weights``, with `weights` of genes x scores."""

    centre: Floats
    spread: Floats
    weights: Floats

    def scores(self, values: Matrix) -> Floats:
        """Score rows that have all of the model's genes, without any check."""
        return project(values, self.centre, self.weights / self.spread[:, None])

    def shares_lost(self, measured: Bools) -> Floats:
        """Return the share of each score's positive weight that lies on missing genes."""
        positive = np.maximum(self.weights, 0)
        return positive[~measured].sum(axis=0) / (positive.sum(axis=0) + 1e-300)

    def predict(
        self, every_gene: Matrix, values: Matrix, measured: Bools, *, rescale: bool
    ) -> Floats:
        """Score the `values` of the `measured` genes, or say why they cannot be trusted.

        The measured genes make up for the missing ones of their sign. Empty rows are NaN. Call it
        inside `parallel.session`.
        """
        empty = scale.empty_rows(every_gene, values, undetected=1)
        values, weights = values.select(~empty), self.weights[measured]
        for sign in (1, -1):
            whole, left = (np.maximum(sign * w, 0).sum(axis=0) for w in (self.weights, weights))
            weights = np.where(
                sign * weights > 0, weights * whole / np.where(left, left, 1), weights
            )
        centre, spread = self.centre[measured], self.spread[measured]
        if rescale:
            centre, spread = scale.own_scale(values)
        else:
            scale.check_shift(scale.sample(values), centre, spread, weights)
        scores = np.full((len(empty), weights.shape[1]), np.nan)
        scores[~empty] = ScoreModel(centre, spread, weights).scores(values)
        return scores
