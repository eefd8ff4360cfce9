"""The ways of choosing panels that can be compared. Each sees the training samples only."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from inspect import signature
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from genesieve._core.matrix import Block, Matrix, Moments
from genesieve._core.rfe import ensemble
from genesieve._core.rfe.ensemble import Ensemble, Problem
from genesieve._core.rfe.settings import Settings
from genesieve._core.types import Floats, Ints

_PLAIN_RFE = Settings(n_bootstraps=0, cost=1.0, balanced=False)
_SIZE_PARAMETERS = ("n_features_to_select", "k", "max_features")


@dataclass(frozen=True, eq=False)
class Training:
    """One training set, with the work that selectors can share."""

    problem: Problem
    """Of the genes that vary within these samples."""
    values: Matrix
    """Of all genes, as the user's own selectors expect them."""
    settings: Settings
    sizes: tuple[int, ...]
    seed: int
    ensembles: dict[Settings, Ensemble] = field(default_factory=dict)

    def rng(self) -> np.random.Generator:
        """Start the same stream for every selector, so that none depends on the others."""
        return np.random.default_rng(self.seed)

    def ensemble(self, settings: Settings) -> Ensemble:
        """Run an ensemble, unless another selector has."""
        if settings not in self.ensembles:
            self.ensembles[settings] = ensemble.run(
                self.problem, settings, self.sizes[-1], self.rng()
            )
        return self.ensembles[settings]

    def nested(self, order: Ints) -> list[Ints]:
        """Cut a panel of each size from the top of one ranking."""
        return [order[:size] for size in self.sizes]

    def copy_of_values(self) -> Block:
        """Give the user's selector a matrix that it may change."""
        block = self.values.load()
        return sparse.csr_matrix(block, copy=True) if sparse.issparse(block) else block.copy()


Selector: TypeAlias = Callable[[Training], list[Ints]]
"""Gives a panel of each size, as positions among the genes of `Training.problem`."""


def t_test(training: Training) -> list[Ints]:
    """Rank by Welch's t: its size for two classes; for more, each class's best in turn."""
    t = _against_rest(training.problem.moments)
    if len(t) == 2:
        return training.nested(np.argsort(-np.abs(t[0]), kind="stable"))
    in_turn = np.argsort(-t, axis=1, kind="stable")[:, : training.sizes[-1]].ravel("F")
    return training.nested(in_turn[np.sort(np.unique(in_turn, return_index=True)[1])])


@np.errstate(divide="ignore", invalid="ignore")
def _against_rest(moments: Moments) -> Floats:
    n = moments.counts[:, None].astype(float)
    rest, shift = n.sum() - n, moments.means - moments.mean
    difference = shift * (n.sum() / rest)
    total = moments.variance * (n.sum() - 1)
    rest_squares = np.maximum(total - moments.squares - n * shift * difference, 0)
    error = moments.squares / (n * np.maximum(n - 1, 1))
    error += rest_squares / (rest * np.maximum(rest - 1, 1))
    return difference / np.sqrt(error)


def plain_rfe(training: Training) -> list[Ints]:
    """Rank by one elimination on z-scores with C = 1, as first published."""
    return training.nested(training.ensemble(_PLAIN_RFE).consensus(weighted=False))


@dataclass(frozen=True)
class EnsembleSelector:
    """Chooses as `tl.ensemble_rfe` does, from all members or from the first few."""

    weighted: bool

    def __call__(self, training: Training, n_members: int | None = None) -> list[Ints]:
        """Give a panel of each size."""
        members = training.ensemble(training.settings)
        consensus = members.consensus(self.weighted, n_members)
        return [members.ranking(consensus, size)[:size] for size in training.sizes]


def at_random(training: Training) -> list[Ints]:
    """Rank at random: the floor for stability and for accuracy."""
    return training.nested(training.rng().permutation(training.problem.matrix.shape[1]))


BUILT_IN: dict[str, Selector] = {
    "t_test": t_test,
    "rfe": plain_rfe,
    "ensemble_rfe": EnsembleSelector(weighted=False),
    "ensemble_rfe_weighted": EnsembleSelector(weighted=True),
    "random": at_random,
}


def custom(name: str, given: Any) -> Selector:
    """Wrap a scikit-learn selector, or a function from ``(X, y)`` to scores."""
    if hasattr(given, "fit") and not isinstance(given, type):
        return partial(_by_estimator, name, given)
    if callable(given) and not isinstance(given, type):
        return partial(_by_function, name, given)
    raise TypeError(
        f"Selector {name!r} must be a built-in name, an instance of a scikit-learn selector or a "
        f"function (X, y) -> scores, not {given!r}."
    )


def _by_function(name: str, function: Callable[..., Any], training: Training) -> list[Ints]:
    scores = function(training.copy_of_values(), training.problem.design.classes.copy())
    # scikit-learn's score functions return p-values too.
    return training.nested(_order(name, scores[0] if type(scores) is tuple else scores, training))


def _by_estimator(name: str, estimator: Any, training: Training) -> list[Ints]:
    from sklearn.base import clone

    design, parameters = training.problem.design, estimator.get_params()
    seeds = [key for key, v in parameters.items() if key.endswith("random_state") and v is None]
    takes_donors = design.donors is not None and "groups" in signature(estimator.fit).parameters

    def fit(**changes: Any) -> Any:
        model = clone(estimator).set_params(**dict.fromkeys(seeds, training.seed), **changes)
        extra = {"groups": design.donors} if takes_donors else {}
        return model.fit(training.copy_of_values(), design.classes.copy(), **extra)

    size_parameter = next((key for key in _SIZE_PARAMETERS if key in parameters), None)
    if size_parameter and "score_func" not in parameters and hasattr(estimator, "get_support"):
        # These rank only in batches, so each size needs a fit of its own.
        no_threshold = {"threshold": -np.inf} if "threshold" in parameters else {}
        fits = (fit(**{size_parameter: size}, **no_threshold) for size in training.sizes)
        return [
            _order(name, model.get_support(), training)[:size]
            for model, size in zip(fits, training.sizes, strict=True)
        ]
    return training.nested(_order(name, _scores_of(name, fit()), training))


def _scores_of(name: str, model: Any) -> Any:
    for attribute in ("scores_", "variances_", "feature_importances_"):
        if hasattr(model, attribute):
            return getattr(model, attribute)
    if hasattr(model, "ranking_"):
        return -model.ranking_
    raise TypeError(
        f"Selector {name!r} neither ranks genes (scores_, ranking_) nor takes a panel size. "
        "Wrap it in a function (X, y) -> scores."
    )


def _order(name: str, scores: Any, training: Training) -> Ints:
    """Sort by score, with NaN last. Ties fall at random: a fixed order would feign stability."""
    scores = np.asarray(scores, dtype=float).squeeze()
    if scores.shape != training.values.shape[1:] or np.isnan(scores).all():
        raise ValueError(
            f"Selector {name!r} must give a number for each of the {training.values.shape[1]:,} "
            f"columns of X, but gave shape {scores.shape} with {np.isnan(scores).sum():,} NaN."
        )
    scores = scores[training.problem.matrix.columns]
    return np.lexsort((training.rng().random(len(scores)), -scores))
