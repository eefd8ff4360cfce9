"""From a problem to a finished panel: what `tl.ensemble_rfe` and the estimator share."""

from dataclasses import dataclass

import numpy as np

from genesieve._core.classifier import Classifier
from genesieve._core.rfe import ensemble
from genesieve._core.rfe.ensemble import Problem
from genesieve._core.rfe.settings import Settings
from genesieve._core.types import Floats, Ints
from genesieve._messages import ConvergenceWarning, warn


@dataclass(frozen=True, eq=False)
class Panel:
    """The chosen genes, best first, and their model. `order` and `frequency` cover all genes."""

    genes: Ints
    order: Ints
    frequency: Floats
    classifier: Classifier


def choose_panel(
    problem: Problem, settings: Settings, n_genes: int, rng: np.random.Generator
) -> Panel:
    """Rank the genes and train on the best. Call it inside `parallel.session`."""
    members = ensemble.run(problem, settings, n_genes, rng)
    if not members.converged:
        warn_unconverged()
    order = members.ranking(members.consensus(settings.weighted), n_genes)
    genes = order[:n_genes]
    return Panel(genes, order, members.frequency(n_genes), members.classifier(genes, rng))


def ranks_among(n_genes: int, best_first: Ints) -> Ints:
    """Rank `n_genes` genes from 1. Those that are not in `best_first` come last, in order."""
    ranks = np.zeros(n_genes, dtype=np.intp)
    ranks[best_first] = np.arange(1, len(best_first) + 1)
    ranks[ranks == 0] = np.arange(len(best_first), n_genes) + 1
    return ranks


def warn_unconverged() -> None:
    """Warn, once for all resamples, that an SVM was cut short."""
    warn(
        "Some SVMs were stopped before they converged, so the order of the best genes is "
        "approximate. This happens when C is large for the scale of the values. Use C='auto', a "
        "smaller C, or scale=True.",
        category=ConvergenceWarning,
    )
