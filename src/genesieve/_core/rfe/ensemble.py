"""Eliminate on many bootstrap samples, and merge the rankings."""

from dataclasses import dataclass, field

import numpy as np

from genesieve._core import memory, parallel
from genesieve._core.classifier import ROWS_PER_CLASS, Classifier
from genesieve._core.design import Design
from genesieve._core.matrix import Block, Matrix, Moments
from genesieve._core.resampling import Draw, bootstraps, thin, with_held_out
from genesieve._core.rfe.markers import clear_markers, serve_every_class
from genesieve._core.rfe.members import Shared, relative_to
from genesieve._core.rfe.settings import (
    Settings,
    mean_importance,
    rows_per_class,
    shortlist_length,
    z_scores,
)
from genesieve._core.svm.design import Dense, suits_gram
from genesieve._core.svm.pairs import contrasts
from genesieve._core.types import Floats, Ints


@dataclass(frozen=True, eq=False)
class Problem:
    """What a panel is chosen from. No gene of `matrix` is constant."""

    matrix: Matrix
    moments: Moments
    """By class."""
    design: Design
    reference: int | None = None
    """The class that each other is compared with; by default all pairs are compared."""
    include: Ints = field(default_factory=lambda: np.zeros(0, dtype=np.intp))
    """Genes that must be in the panel."""


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The members' rankings, from which panels of any size follow."""

    problem: Problem
    settings: Settings
    candidates: Ints
    """The genes that the members ranked, with the included ones first."""
    others: Ints
    """The genes that left before, best first."""
    markers: list[Ints]
    """For each class that the panel must serve, the genes that would."""
    ranks: Ints
    """Members x candidates; 1 is best."""
    merits: Floats
    converged: bool
    rows: Ints
    block: Block
    """The candidates in `rows`, kept so that the classifier needs no further pass."""

    def consensus(self, weighted: bool, n_members: int | None = None) -> Ints:
        """Order the candidates by their summed ranks in the first `n_members`."""
        ranks, merits = self.ranks[:n_members], self.merits[:n_members]
        judged = ~np.isnan(merits)
        if weighted and merits[judged].any():
            ranks = np.where(judged, merits, merits[judged].mean())[:, None] * ranks
        return self.candidates[np.argsort(ranks.sum(axis=0), kind="stable")]

    def ranking(self, consensus: Ints, n_genes: int) -> Ints:
        """Order all genes, so that the first `n_genes` are a panel that serves every class."""
        order = serve_every_class(consensus, self.markers, n_genes, len(self.problem.include))
        return np.concatenate([order, self.others])

    def frequency(self, n_genes: int) -> Floats:
        """Give each gene the share of members that have it among their own best `n_genes`."""
        shares = np.zeros(self.problem.matrix.shape[1])
        shares[self.candidates] = (self.ranks <= n_genes).mean(axis=0)
        return shares

    def classifier(self, panel: Ints, rng: np.random.Generator) -> Classifier:
        """Train on the genes of `panel`: with a numeric `C` the SVM that was asked for."""
        settings, moments = self.settings, self.problem.moments
        design = self.problem.design.select(self.rows)
        rows = thin(design, np.arange(len(self.rows)), ROWS_PER_CLASS, rng)
        by_gene = np.argsort(self.candidates)
        block = self.block[:, by_gene[self.candidates[by_gene].searchsorted(panel)]][rows]
        totals = settings.class_totals(moments.counts, len(rows))
        if settings.cost is None:
            scaling = z_scores(moments).select(panel)
            return Classifier.fit(block, design.classes[rows], scaling, class_totals=totals)
        scaling = settings.scaling(moments).select(panel)
        return Classifier.fit(block, design.classes[rows], scaling, totals, settings.cost)


def run(problem: Problem, settings: Settings, n_genes: int, rng: np.random.Generator) -> Ensemble:
    """Run the members, for panels of up to `n_genes`. Reads the matrix once."""
    design, moments = problem.design, problem.moments
    scaling, models = settings.scaling(moments), contrasts(design.n_classes, problem.reference)
    means = moments.means / scaling.spread
    markers = clear_markers(means, problem.reference)
    candidates, others = _shortlist(problem, settings, n_genes, means, models, markers)
    memory.require(
        16 * settings.n_bootstraps * (len(candidates) + min(len(design.classes), 10**4)),
        f"An ensemble of {settings.n_bootstraps:,} members",
        "Lower n_bootstraps.",
    )

    draws, rows = _draws(design, settings, rng)
    block = problem.matrix.select(rows, candidates).load()
    scaling = scaling.select(candidates)
    overlap = len(rows) <= 3 * len(draws[0].rows) and suits_gram(block)
    shared = Shared(
        block,
        Dense.of(block, scaling) if overlap else None,
        scaling,
        z_scores(moments).select(candidates),
        design.classes[rows],
        design.counts,
        models,
        len(problem.include),
        settings,
    )
    votes = list(parallel.resample(Shared.vote, shared, draws, "Bootstraps"))
    return Ensemble(
        problem,
        settings,
        candidates,
        others,
        markers,
        ranks=np.array([vote.ranks for vote in votes]),
        merits=np.array([vote.merit for vote in votes]),
        converged=all(vote.converged for vote in votes),
        rows=rows,
        block=block,
    )


def _shortlist(
    problem: Problem,
    settings: Settings,
    n_genes: int,
    means: Floats,
    models: Ints,
    markers: list[Ints],
) -> tuple[Ints, Ints]:
    """Split the genes into those for the members and, best first, the others."""
    stays, others = np.ones(means.shape[1], dtype=bool), problem.include[:0]
    if settings.cost is None:
        order = np.argsort(-mean_importance(means, models), kind="stable")
        stays[order[shortlist_length(n_genes) :]] = False
        stays[[*problem.include, *(own[0] for own in markers)]] = True
        others = order[~stays[order]]
    stays[problem.include] = False
    return np.concatenate([problem.include, np.flatnonzero(stays)]), others


def _draws(design: Design, settings: Settings, rng: np.random.Generator) -> tuple[list[Draw], Ints]:
    """Draw each member's samples, as positions among the rows that must be read; and those rows."""
    every = np.arange(len(design.classes))
    if settings.n_bootstraps == 0:
        return [Draw.of(every)], every
    cap = rows_per_class(design.n_classes)
    draws = bootstraps(design, settings.n_bootstraps, cap, rng)
    if settings.weighted:
        draws = [with_held_out(design, draw, cap, rng) for draw in draws]
    if design.counts.max() <= ROWS_PER_CLASS:
        return draws, every
    needed = [rows for draw in draws for rows in (draw.rows, draw.held_out)]
    rows = np.unique(np.concatenate([thin(design, every, ROWS_PER_CLASS, rng), *needed]))
    return [relative_to(draw, rows) for draw in draws], rows
