"""Ensemble SVM-RFE as a scikit-learn feature selector."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from genesieve import _arguments
from genesieve._core import parallel
from genesieve._core.design import Design
from genesieve._core.matrix import Matrix, scan
from genesieve._core.rfe.ensemble import Problem
from genesieve._core.rfe.panel import choose_panel, ranks_among
from genesieve._core.rfe.settings import Settings
from genesieve._core.types import Bools
from genesieve._messages import listing


class EnsembleRFE(SelectorMixin, BaseEstimator):
    """Select features by SVM-RFE, aggregated over bootstrap samples.

    It chooses the same features as :func:`~genesieve.tl.ensemble_rfe`, which explains the
    settings, from a dense or sparse matrix.

    Parameters
    ----------
    n_features_to_select
        Size of the panel. `None` is 20, or as many features as are not constant.
    n_bootstraps
        Members of the ensemble. 0 is plain SVM-RFE.
    step
        The share of the remaining features that each round drops.
    aggregation
        ``"linear"`` or ``"weighted"``.
    C
        That of `sklearn.svm.SVC(kernel="linear")`, or ``"auto"``.
    class_weight
        ``"balanced"`` or `None`.
    scale
        Whether to scale the features for the selection. `transform` never changes values.
    random_state
        Seed or generator for the resamples.
    n_jobs
        Number of threads; `None` uses every core.

    Attributes
    ----------
    support_
        True for the selected features.
    ranking_
        Each feature's own rank, from 1.
    frequency_
        The share of members that had the feature in their own panel.
    classes_
        The labels seen in `fit`.
    """

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        n_bootstraps: int = 40,
        step: float = 0.2,
        aggregation: Literal["linear", "weighted"] = "linear",
        C: float | Literal["auto"] = "auto",
        class_weight: Literal["balanced"] | None = "balanced",
        scale: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.n_bootstraps = n_bootstraps
        self.step = step
        self.aggregation = aggregation
        self.C = C
        self.class_weight = class_weight
        self.scale = scale
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Rank the features.

        Parameters
        ----------
        X
            Samples by features.
        y
            The class of each sample.
        groups
            The donor of each sample. Donors are then resampled in place of samples.
        """
        settings = Settings.checked(
            self.n_bootstraps, self.step, self.aggregation, self.C, self.class_weight, self.scale
        )
        values, labels = validate_data(self, X, y, accept_sparse="csr", ensure_min_samples=2)
        design = self._design(labels, groups, fewest=2 if settings.n_bootstraps else 1)
        with parallel.session(self.n_jobs):
            matrix = Matrix.of(values)
            moments = scan(matrix, design.classes)
            usable = np.flatnonzero(moments.varies)
            size = self._panel_size(len(usable))
            problem = Problem(matrix.select(columns=usable), moments.select(usable), design)
            panel = choose_panel(problem, settings, size, np.random.default_rng(self.random_state))

        self.ranking_ = ranks_among(self.n_features_in_, usable[panel.order])
        self.support_ = self.ranking_ <= size
        self.frequency_ = np.zeros(self.n_features_in_)
        self.frequency_[usable] = panel.frequency
        return self

    def _design(self, y: Any, groups: Any, fewest: int) -> Design:
        check_classification_targets(y)
        check_consistent_length(y, groups)
        self.classes_, classes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("At least two classes are needed, but y has one class.")
        donors = None if groups is None else np.unique(groups, return_inverse=True)[1]
        design = Design(classes, donors)
        if (short := design.donor_counts < fewest).any():
            raise ValueError(
                f"Classes with 1 {'sample' if groups is None else 'donor'} are too small to "
                f"resample: {listing(self.classes_[short])}. Merge them with others, or drop them."
            )
        return design

    def _panel_size(self, usable: int) -> int:
        asked = self.n_features_to_select
        size = max(1, min(20, usable)) if asked is None else asked
        if _arguments.integer("n_features_to_select", size, at_least=1) > usable:
            raise ValueError(
                f"n_features_to_select asks for {size}, but X has {usable} feature(s) that are "
                "not constant. Ask for fewer."
            )
        return size

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self, "support_")
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
