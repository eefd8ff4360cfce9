"""Linear rules on a panel: one for ranks within the sample, and one for values as given.

Each has a row of `means` and of `weights` for each class, and a column for each panel gene. A
number or a risk counts as two classes: the samples one standard deviation below and above its mean.
A rule takes the values of the genes that are `measured`, panel first. A gene that is not measured
speaks for no class.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from genesieve._core.model.ranks import log_ranks
from genesieve._core.types import Bools, Floats


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a rule finds in some rows."""

    logits: Floats
    """Rows x classes: log-probabilities, but for a constant in each row."""
    profiles: Floats
    """Rows x measured genes, as the rule reads them."""
    typical: Floats
    """Classes x measured genes, on the same scale."""


@dataclass(frozen=True, eq=False)
class RankRule:
    """Reads the panel's log-ranks among its own and the reference genes, if there are any."""

    means: Floats
    weights: Floats
    baseline: Floats
    """The mean log-rank of each gene, panel and then references."""
    misfit: float
    """The mean square by which a training sample's references stray from the baseline."""
    fragility: float
    """The variance that a misfit of 1 in each gene adds to a logit, over its usual variance."""

    def read(self, values: Floats, measured: Bools) -> tuple[Floats, Floats, Floats]:
        """Return the log-ranks of all genes, the corrected ones of the panel, and the misfits."""
        own = measured[: len(self.baseline)]
        ranks = log_ranks(values[:, : own.sum()], self.baseline, own)
        return ranks, *level_with_references(ranks, self.baseline, own, self.means.shape[1])

    def apply(self, values: Floats, measured: Bools) -> Evidence:
        """Score rows, and trust those less whose references stray more than is usual."""
        k, own = self.means.shape[1], measured[: len(self.baseline)]
        ranks, features, misfit = self.read(values, measured)
        logits = discriminate(features, self.means, self.weights, own[:k])
        logits /= 1 + self.fragility * np.maximum(misfit - self.misfit, 0)[:, None]
        references = np.tile(self.baseline[k:], (len(self.means), 1))
        return Evidence(logits, ranks, np.hstack([self.means, references])[:, own])


@dataclass(frozen=True, eq=False)
class ValueRule:
    """Reads the panel's z-scores, ``(values - centre) / spread``."""

    means: Floats
    weights: Floats
    centre: Floats
    spread: Floats
    variances: Floats
    """Of each class: the mean over the genes of their z-scores' variances."""

    def apply(self, values: Floats, measured: Bools) -> Evidence:
        """Score rows."""
        own = measured[: len(self.centre)]
        centre, spread, values = self.centre[own], self.spread[own], values[:, : own.sum()]
        logits = self._logits((values - centre) / spread, own)
        return Evidence(logits, values, centre + spread * self.means[:, own])

    def _logits(self, features: Floats, measured: Bools) -> Floats:
        return discriminate(features, self.means, self.weights, measured)


@dataclass(frozen=True, eq=False)
class PairwiseRule(ValueRule):
    """The SVMs of format 1: a row of `weights` for each pair of classes (1, 0), (2, 0), (2, 1), ...

    Its scores are each class's smallest margin against any other, and tell no probability.
    """

    intercepts: Floats

    def _logits(self, features: Floats, measured: Bools) -> Floats:
        midway = self.weights[:, ~measured] @ self.means.mean(axis=0)[~measured]
        scores = np.full((len(self.means), len(features)), np.inf)
        pairs = zip(*np.tril_indices(len(self.means), -1), strict=True)
        for (a, b), w, intercept in zip(pairs, self.weights, self.intercepts + midway, strict=True):
            margin = features @ w[measured] + intercept
            scores[a], scores[b] = np.minimum(scores[a], margin), np.minimum(scores[b], -margin)
        return scores.T


Rule: TypeAlias = RankRule | ValueRule


def discriminate(features: Floats, means: Floats, weights: Floats, measured: Bools) -> Floats:
    """Return ``w_c . (x - (m_c + m) / 2)`` for each class c, where m is the mean of the m_c."""
    means, weights = means[:, measured], weights[:, measured]
    return features @ weights.T - (weights * (means + means.mean(axis=0))).sum(axis=1) / 2


def level_with_references(
    ranks: Floats, baseline: Floats, measured: Bools, n_panel: int
) -> tuple[Floats, Floats]:
    """Correct the panel's log-ranks for the platform, and say how far the references stray.

    Another platform keeps only a part of the differences between genes, and ratios to a common
    sample keep none. Regressing a row's references on their baseline tells which part, and the
    panel's baseline is corrected alike. The ridge of 1 voids that where the references are level.
    """
    k, levels = measured[:n_panel].sum(), baseline[measured] - baseline.mean()
    if k == len(levels):
        return ranks, np.zeros(len(ranks))
    contrast = levels[k:] - levels[k:].mean()
    strays = ranks[:, k:] - levels[k:]
    strays -= strays.mean(axis=1, keepdims=True)
    change = (strays @ contrast / (contrast @ contrast + 1))[:, None]
    return ranks[:, :k] - change * levels[:k], ((strays - change * contrast) ** 2).mean(axis=1)
