"""Sparse PCA from start to finish: choose the penalty, solve, certify and derive the loadings."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from genesieve._core.fantope import loadings
from genesieve._core.fantope.dense import relative_gap
from genesieve._core.fantope.footprint import require_room
from genesieve._core.fantope.noise import chance_correlation
from genesieve._core.fantope.path import Path
from genesieve._core.fantope.settings import MIN_CELLS, Settings
from genesieve._core.fantope.working_set import Solution, solve
from genesieve._core.lanczos import top_eigenpairs, upper_bounds
from genesieve._core.matrix.gram import Gram
from genesieve._core.matrix.graph import threshold
from genesieve._core.types import Bools, Floats
from genesieve._messages import ConvergenceWarning, warn

_MAX_RESTARTS = 60


@dataclass(frozen=True, eq=False)
class Fit:
    """The result, in the units of the data. `path` and `history` are tables, by column."""

    loadings: Floats
    variance: Floats
    factor: Floats
    penalty: float
    objective: float
    bound: float
    gap: float
    n_iter: int
    path: dict[str, Any]
    history: dict[str, Any]
    doubt: str | None

    def warn_if_doubtful(self, tol: float) -> None:
        """Tell the user of an early stop, and of components that mean nothing."""
        if self.gap > tol:
            warn(
                f"Sparse PCA stopped after {self.n_iter:,} iterations with a gap of "
                f"{self.gap:.2g}, above tol={tol:g}. The result is feasible and within that gap of "
                "the optimum. To close it, raise max_iter and use solver='auto'.",
                category=ConvergenceWarning,
            )
        if self.doubt:
            warn(self.doubt)


def fit(gram: Gram, places: Bools, settings: Settings, rng: np.random.Generator) -> Fit:
    """Run sparse PCA. `places` marks the genes of `gram` among those that the result covers."""
    d, unit, clock = settings.d, gram.unit, time.perf_counter()
    path, previous = Path(gram, d, settings.n_genes, settings.max_iter, rng), None
    if settings.penalty == 0:
        solution, components = _ordinary_pca(gram, settings, rng)
    else:
        if settings.penalty is None:
            chosen = path.choose()
            penalty, graph = chosen.penalty, path.graph
            previous = chosen.solution if settings.solver == "auto" else None
        else:
            penalty = settings.penalty / unit
            require_room(gram, d, penalty)
            graph = threshold(gram, penalty)
        solution = solve(
            gram,
            graph,
            d,
            penalty,
            tol=settings.tol,
            max_iter=settings.max_iter - path.n_iter,
            rng=rng,
            solver=settings.solver,
            previous=previous,
        )
        components = loadings.components_of(
            solution.s, solution.factor, d, chance_correlation(gram), settings.n_genes
        )

    def on_all_genes(values: Floats) -> Floats:
        full = np.zeros((len(places), values.shape[1]))
        full[np.flatnonzero(places)[solution.genes]] = values
        return full

    support = components.loadings != 0
    points = {p.penalty: (p.n_genes, p.variance) for p in path.points}
    points[solution.penalty] = support.any(axis=1).sum(), components.variance.sum()
    counts, variances = np.array(list(points.values())).T
    clocks, steps, sizes, objectives, bounds = np.array(solution.history).T
    return Fit(
        on_all_genes(components.loadings),
        components.variance * unit,
        on_all_genes(solution.factor),
        solution.penalty * unit if settings.penalty is None else settings.penalty,
        solution.objective * unit,
        float(solution.bound) * unit,
        relative_gap(solution.objective, float(solution.bound)),
        path.n_iter + solution.n_iter,
        path={
            "penalty": np.array(list(points)) * unit,
            "n_genes": counts.astype(int),
            "variance": variances * unit,
            "chosen": np.array(list(points)) == solution.penalty,
        },
        history={
            "seconds": clocks - clock,
            "n_iter": steps.astype(int) + path.n_iter,
            "working_set": sizes.astype(int),
            "objective": objectives * unit,
            "gap": np.array(list(map(relative_gap, objectives, bounds))),
        },
        doubt=_doubt(path, settings, solution, support),
    )


def _doubt(path: Path, settings: Settings, solution: Solution, support: Bools) -> str | None:
    gram, found = path.gram, support.any(axis=1).sum()
    if settings.n_genes and abs(found / settings.n_genes - 1) > 0.1:
        return (
            f"No penalty gave about n_genes={settings.n_genes:,} genes; the nearest gave "
            f"{found:,}. Duplicated genes enter together, and unrelated ones may never enter."
        )
    if settings.penalty is None:
        # If only a gene or two for each component were asked for, they cannot settle it.
        enough = settings.n_genes is None or settings.n_genes >= 5 * settings.d
        if enough and all(point.n_noise == point.n_genes for point in path.points):
            return (
                "The data look like pure noise: no component is stronger than chance would give "
                f"among {gram.size:,} independent genes in {gram.n_samples:,} samples. Do not "
                "trust the selected genes. More samples, or fewer genes to search, may help."
            )
    elif settings.penalty > 0 and settings.min_cells is None and gram.n_samples > 20 * MIN_CELLS:
        shares = [gram.outlier_share[solution.genes[members]] for members in support.T]
        if rare := sum(len(share) > 2 and np.median(share) > 0.45 for share in shares):
            return (
                f"{rare} of the components consist of genes that stand out in only one or two "
                "samples, and are correlated by coincidence. Leave rarely detected genes out with "
                f"min_cells={MIN_CELLS}, or drop outlying samples."
            )
    return None


def _ordinary_pca(
    gram: Gram, settings: Settings, rng: np.random.Generator
) -> tuple[Solution, loadings.Components]:
    """Without a penalty the optimum is the top of S, which needs only products with the data."""
    d, n_iter, nothing = settings.d, 1, np.empty((0, 0))
    pairs = top_eigenpairs(gram.times, rng.standard_normal((gram.size, d + 10)), 6)
    while n_iter < min(settings.max_iter, _MAX_RESTARTS):
        before, pairs, n_iter = pairs, top_eigenpairs(gram.times, pairs.vectors, 6), n_iter + 1
        if (pairs.values - before.values)[:d].sum() <= 1e-12 * pairs.values[0]:
            break
    vectors, objective = pairs.vectors[:, :d], float(pairs.values[:d].sum())
    bound = upper_bounds(gram.times, pairs.vectors, d, settings.tol * objective / 2, rng).sum()
    history = [(time.perf_counter(), n_iter, gram.size, objective, bound)]
    genes = np.arange(gram.size)
    solution = Solution(0.0, genes, nothing, vectors, nothing, objective, bound, n_iter, history)
    return solution, loadings.arrange(vectors, np.diag(pairs.values[:d]))
