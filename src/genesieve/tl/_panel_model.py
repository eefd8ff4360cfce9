"""A panel's classifier as it is stored, with enough of its training data to judge a new cohort."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genesieve._core.classifier import Classifier
from genesieve._core.matrix import Moments
from genesieve._core.rfe.panel import Panel
from genesieve._core.rfe.settings import z_scores
from genesieve._core.svm.design import Scaling
from genesieve._core.types import Bools, Floats

_FEWEST_FOR_SPREAD = 5


@dataclass(frozen=True, eq=False)
class PanelModel:
    """The fields are the entries of ``uns[key]["model"]``. The last axis runs over the genes."""

    genes: NDArray[Any]
    var_names: NDArray[Any]
    classes: NDArray[Any]
    mean: Floats
    sd: Floats
    weights: Floats
    """For z-scores; a row for each pair of classes: (1, 0), (2, 0), (2, 1) and so on."""
    intercepts: Floats
    class_means: Floats
    class_sds: Floats
    minimum: Floats
    whole_numbers: bool

    @classmethod
    def of(
        cls,
        panel: Panel,
        moments: Moments,
        genes: NDArray[Any],
        var_names: NDArray[Any],
        labels: list[Any],
    ) -> "PanelModel":
        """Describe `panel`, given the moments by class of all genes."""
        own, model = moments.select(panel.genes), panel.classifier
        standard, numeric = z_scores(own), all(isinstance(v, int | float) for v in labels)
        return cls(
            genes,
            var_names,
            np.array(labels) if numeric else np.array([str(v) for v in labels], dtype=object),
            standard.centre,
            standard.spread,
            model.weights * (standard.spread / model.scaling.spread),
            model.intercepts,
            own.means,
            np.sqrt(own.squares / own.counts[:, None]),
            own.low,
            not np.any(own.high % 1),
        )

    def classifier(self, measured: Bools, scaling: Scaling | None = None) -> Classifier:
        """Classify by the `measured` genes, holding the others midway between the classes."""
        midway = (self.class_means.mean(axis=0) - self.mean) / self.sd
        return Classifier(
            len(self.classes),
            scaling or Scaling(self.mean, self.sd).select(measured),
            self.weights[:, measured],
            self.intercepts + self.weights[:, ~measured] @ midway[~measured],
        )

    def share_lost(self, measured: Bools) -> float:
        """Average over the models the share of the squared weights on missing genes."""
        squares = self.weights**2
        return float(np.mean(squares[:, ~measured].sum(axis=1) / (squares.sum(axis=1) + 1e-300)))

    def offset(self, cohort: Moments, measured: Bools) -> float:
        """Say by how many standard deviations the typical gene lies outside all class means.

        No mixture of the classes can do so, but by chance, for which this makes allowance.
        """
        means = self.class_means[:, measured]
        outside = np.maximum(means.min(axis=0) - cohort.mean, cohort.mean - means.max(axis=0))
        return float(np.median(outside / self.sd[measured]) - 2 / np.sqrt(cohort.counts.sum()))

    def other_scale(self, cohort: Moments, measured: Bools) -> str | None:
        """Name what shows that `cohort` is on another scale. It may hold a single class."""
        sd, ratio = self.sd[measured], np.sqrt(cohort.variance) / self.sd[measured]
        largest = max(np.abs(cohort.low).max(), np.abs(cohort.high).max())
        narrowest = np.linalg.norm(self.class_sds[:, measured] / sd, axis=1).min()
        if self.offset(cohort, measured) > 1:
            return "most genes lie far outside the means of all training classes"
        if np.median(ratio) > 3:
            return f"the genes vary {np.median(ratio):,.0f} times as much as in training"
        if 0 < largest < 0.1 * np.abs(self.class_means[:, measured]).max(axis=1).min():
            return f"no value exceeds {largest:.3g}, far below the training values"
        if cohort.counts.sum() >= _FEWEST_FOR_SPREAD and np.linalg.norm(ratio) < narrowest / 4:
            return "the genes vary far less than in any training class"
        floored = (self.minimum == 0).mean() > 0.5
        if floored and (cohort.low < 0).mean() > 0.75 and np.median(cohort.mean / sd) < 0.05:
            return "the genes have been centred, which in training they were not"
        return None
