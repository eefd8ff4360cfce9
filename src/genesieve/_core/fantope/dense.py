"""Solve the program for a matrix that is held whole, by one of four methods, to a small gap."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from genesieve._core import parallel
from genesieve._core.fantope.penalty import Penalty
from genesieve._core.fantope.projection import Tracker, all_eigenpairs, factor_of, feasible
from genesieve._core.lanczos import Ritz, top_eigenpairs
from genesieve._core.matrix.gram import mirrored
from genesieve._core.types import Floats

BYTES_PER_ENTRY = 64
"""Peak memory of a solve, for each entry of its matrix."""

_SPARE = 6
_SINGLE_PRECISION = 2e-6


@dataclass(frozen=True, eq=False)
class DenseProgram:
    """A program and the point from which to solve it. Arrays have the working precision."""

    s: NDArray[Any]
    d: int
    penalty: Penalty
    factor: NDArray[Any]
    dual: NDArray[Any]
    pairs: Ritz
    """The top of ``s - dual``."""
    rng: np.random.Generator

    @property
    def scale(self) -> float:
        """The size of the eigenvalues that matter: the inverse of a natural step length."""
        return float(max(np.abs(self.pairs.values[: self.d]).mean(), self.penalty.strength / 10))

    def tracker(self) -> Tracker:
        """Set up projections that begin with what is known of the eigenvectors."""
        return Tracker(np.hstack([self.factor, self.pairs.vectors]), self.d, self.rng)


class Method(Protocol):
    """What `solve_dense` needs of an iteration."""

    def step(self) -> None:
        """Iterate once."""

    def iterates(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the factor of a point in the Fantope, and a dual matrix."""

    def balance(self, primal_gap: float, dual_gap: float) -> None:
        """Adapt the step length to the two parts of the duality gap."""


def _shortening(primal_gap: float, dual_gap: float) -> float:
    """Shorten the steps if the primal side lags, and lengthen them if the dual side does."""
    lag = 1.25 * max(primal_gap, 1e-15) / max(dual_gap, 1e-15)
    return min(max(lag**0.4, 1 / 3), 3.0)


class Admm:
    """ADMM as published (Vu et al. 2013), with a full eigendecomposition in each step."""

    relaxation = 1.0

    def __init__(self, start: DenseProgram) -> None:
        self._start, self._factor, self._rho = start, start.factor, 2 * start.scale
        self._state, self._ratio = start.dual.copy(), 1.0
        self._target = np.empty_like(start.s)
        self._update(relaxation=1.0)

    def _update(self, relaxation: float) -> None:
        s, penalty = self._start.s, self._start.penalty
        np.matmul(self._rho * self._factor, self._factor.T, out=self._target)
        penalty.admm_update(s, self._state, self._target, relaxation, self._ratio)
        self._rho, self._ratio = self._rho * self._ratio, 1.0

    def _project(self) -> NDArray[Any]:
        return factor_of(all_eigenpairs(self._target), self._start.d, self._rho)

    def step(self) -> None:
        """Project, threshold and update the dual matrix."""
        self._factor = self._project()
        self._update(self.relaxation)

    def iterates(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the last projection and the dual matrix."""
        return self._factor, self._start.penalty.clip(self._state)

    def balance(self, primal_gap: float, dual_gap: float) -> None:
        """Have the next step change rho."""
        self._ratio = _shortening(primal_gap, dual_gap)


class LanczosAdmm(Admm):
    """Over-relaxed ADMM that tracks only the top eigenpairs: O(size^2 rank) for each step."""

    relaxation = 1.7

    def __init__(self, start: DenseProgram) -> None:
        super().__init__(start)
        self._tracker = start.tracker()

    def _project(self) -> NDArray[Any]:
        return self._tracker.project(self._target, self._rho)


class Proximal:
    """Proximal-proximal gradient (Ryu and Yin) on the exact penalty form (Qiu, Lei and Roeder).

    One proximal step is the threshold. The other, for a large enough weight on the constraints,
    is the projection. Each acts on its own copy of X, and the copies are then averaged.
    """

    def __init__(self, start: DenseProgram) -> None:
        self._start, self._factor, self._dual = start, start.factor, start.dual
        self._tracker, self._rho = start.tracker(), start.scale
        x = start.factor @ start.factor.T
        self._copies = np.stack([x - start.dual / self._rho, x + start.dual / self._rho])

    def step(self) -> None:
        """Take both proximal steps from the average."""
        start, rho, (sparse, spectral) = self._start, self._rho, self._copies
        x = _into_ball((sparse + spectral) / 2, start.d)
        self._dual = start.penalty.clip(rho * (2 * x - sparse))
        self._factor = self._tracker.project(rho * (2 * x - spectral) + start.s, rho)
        sparse[:] = x - self._dual / rho
        spectral += self._factor @ self._factor.T - x

    def iterates(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the last projection, and what the last threshold removed."""
        return self._factor, self._dual

    def balance(self, primal_gap: float, dual_gap: float) -> None:
        """Change the step length, and keep the dual matrix that the copies stand for."""
        ratio, x = _shortening(primal_gap, dual_gap), self._copies.mean(axis=0)
        self._rho *= ratio
        self._copies = x + (self._copies - x) / ratio


class Subgradient:
    """Proximal subgradient steps on the exact penalty form (Qiu, Lei and Roeder).

    A step needs only eigenpairs from the two ends of X's spectrum: a block from each, as a single
    pair cannot keep up with the eigenvalues that turn negative. The iterates are not feasible, so
    they are projected whenever the gap is looked at.
    """

    def __init__(self, start: DenseProgram) -> None:
        self._start, self._dual, self._age = start, start.dual.copy(), 0
        self._x = start.factor @ start.factor.T
        self._top = start.factor[:, : start.d + 1]
        self._bottom = start.rng.standard_normal((len(start.s), 12), dtype=start.s.dtype)

    def step(self) -> None:
        """Step on the objective, then on each constraint."""
        start, x = self._start, self._x
        self._age += 1
        length = 0.6 / (50 + self._age) / start.scale
        x += length * start.s
        dual = start.penalty.clip(x / length)
        x -= length * dual
        self._dual += (dual - self._dual) * (3 / (self._age + 2))
        # The weight that makes the penalty exact would overshoot each constraint by far, so each
        # of these steps ends at the constraint's boundary.
        x[np.diag_indices(len(x))] -= (x.trace() - start.d) / len(x)
        top = top_eigenpairs(x.__matmul__, self._top, 1)
        bottom = top_eigenpairs(lambda v: -(x @ v), self._bottom, 2)
        self._top, self._bottom = top.vectors, bottom.vectors
        x -= (top.vectors * np.maximum(top.values - 1, 0).astype(x.dtype)) @ top.vectors.T
        x += (bottom.vectors * np.maximum(bottom.values, 0).astype(x.dtype)) @ bottom.vectors.T
        self._x = _into_ball(x, start.d)

    def iterates(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the projection of X, and an average of the subgradients of the penalty."""
        return factor_of(all_eigenpairs(self._x), self._start.d), self._dual.copy()

    def balance(self, primal_gap: float, dual_gap: float) -> None:
        """Do nothing: the step lengths are fixed in advance."""


def _into_ball(x: NDArray[Any], d: int) -> NDArray[Any]:
    """Project on ``|X|_F <= sqrt(d)``, which holds the Fantope."""
    return x / max(1.0, float(np.linalg.norm(x)) / d**0.5)


METHODS: dict[str, Callable[[DenseProgram], Method]] = {
    "auto": LanczosAdmm,
    "proximal": Proximal,
    "subgradient": Subgradient,
    "admm": Admm,
}


class Check(NamedTuple):
    """The state of a solve at one look at its gap."""

    clock: float
    n_iter: int
    objective: float
    estimate: float


@dataclass(frozen=True, eq=False)
class DenseFit:
    """A feasible point and a dual matrix, both exact in float64 whatever the working precision."""

    factor: Floats
    """F, with orthogonal columns, heaviest first: ``X = F @ F.T``."""
    objective: float
    dual: Floats
    """A symmetric U in the penalty's box. The top d eigenvalues of S - U sum to a bound."""
    pairs: Ritz
    """The top of S - U, from below: pass its vectors to `lanczos.upper_bounds` for a proof."""
    n_iter: int
    history: list[Check]


def relative_gap(objective: float, bound: float) -> float:
    """Divide the gap by the objective, unless that is zero on the scale of the matrix."""
    return max(bound - objective, 0.0) / max(abs(objective), 1e-6)


def solve_dense(
    s: Floats,
    d: int,
    penalty: Penalty,
    *,
    tol: float,
    max_iter: int,
    rng: np.random.Generator,
    factor: Floats | None = None,
    dual: Floats | None = None,
    solver: str = "auto",
    min_iter: int = 0,
) -> DenseFit:
    """Maximise ``tr(sX) - penalty(X)`` over the Fantope of trace `d`.

    Stops when the estimated relative gap is at most `tol`, or after `max_iter` steps. `factor` and
    `dual` give a warm start and need not be feasible. The entries of `s` should be of order 1.
    """
    start = _start(s, d, penalty, tol, rng, factor, dual)
    method: Method = METHODS[solver](start)
    low, dual, pairs = start.s, start.dual, start.pairs

    best, objective = _best_point(low, start.factor, d, penalty)
    # Single genes are the optimum when the penalty is large, and else a floor for an early stop.
    caps = penalty.strength * (1.0 if penalty.weights is None else penalty.weights**2)
    singles = np.argsort(caps - s.diagonal(), kind="stable")[:d]
    if (value := (s.diagonal() - caps)[singles].sum()) >= objective:
        best, objective = (np.arange(len(s))[:, None] == singles).astype(np.float64), value
    estimate, n_iter = pairs.values[:d].sum(), 0
    shifted = np.empty_like(low)
    history = [Check(time.perf_counter(), 0, objective, estimate)]
    while n_iter < max_iter and (n_iter < min_iter or relative_gap(objective, estimate) > tol):
        for _ in parallel.steps(range(min(10 + n_iter // 10, max_iter - n_iter))):
            method.step()
            n_iter += 1
        point, dual = method.iterates()
        np.subtract(low, dual, out=shifted)
        new_pairs = _top(shifted, np.hstack([_heavy(point), pairs.vectors[:, :d]]), d, rng)
        candidate, value = _best_point(low, point, d, penalty)
        if relative_gap(max(value, objective), new_pairs.values[:d].sum()) <= tol:
            # Look harder before stopping: the top of the spectrum is a tight cluster.
            new_pairs = _top(shifted, np.hstack([new_pairs.vectors, point]), d, rng, restarts=2)
        # The gap has two parts: X does not agree in sign with U, and is not the top of S - U.
        coupled = float(np.vdot(point, shifted @ point))
        method.balance(coupled - value, new_pairs.values[:d].sum() - coupled)
        if value > objective:
            best, objective = candidate, value
        pairs, estimate = new_pairs, new_pairs.values[:d].sum()
        history.append(Check(time.perf_counter(), n_iter, objective, estimate))

    exact = feasible(best, d)
    dual = penalty.clip(mirrored(dual.astype(np.float64)))
    pairs = Ritz(pairs.values, pairs.vectors.astype(np.float64))
    return DenseFit(exact, penalty.objective(s, exact), dual, pairs, n_iter, history)


def _start(
    s: Floats,
    d: int,
    penalty: Penalty,
    tol: float,
    rng: np.random.Generator,
    factor: Floats | None,
    dual: Floats | None,
) -> DenseProgram:
    """Complete a warm start, and work in float32 unless the gap asked for is too fine for it."""
    factor = np.empty((len(s), 0)) if factor is None else _heavy(factor, 1e-5)
    for dtype in (np.float32, np.float64):
        low = s.astype(dtype, copy=False)
        clipped = penalty.clip(low if dual is None else dual.astype(dtype))
        pairs = _top(low - clipped, factor.astype(dtype), d, rng, restarts=2)
        top = pairs.vectors[:, :d]
        # The objective is the difference of two larger terms, and it is those that are rounded.
        size = abs(pairs.values[:d].sum())
        terms = size + penalty.strength * (np.abs(top).sum(axis=0) ** 2).sum()
        if tol * size >= _SINGLE_PRECISION * terms:
            break
    if min(np.count_nonzero(factor.any(axis=1)), factor.shape[1]) < d:
        factor = top
    return DenseProgram(low, d, penalty, feasible(factor, d).astype(dtype), clipped, pairs, rng)


def _heavy(factor: NDArray[Any], least: float = 1e-3) -> NDArray[Any]:
    return factor[:, (factor**2).sum(axis=0) > least]


def _top(
    matrix: NDArray[Any], known: NDArray[Any], d: int, rng: np.random.Generator, restarts: int = 1
) -> Ritz:
    """Estimate the top eigenpairs, from `known` vectors and random ones that find the unknown."""
    size = len(matrix)
    fresh = rng.standard_normal((size, max(4, d + _SPARE - known.shape[1])), dtype=matrix.dtype)
    start = np.hstack([known, fresh])
    if size <= 4 * start.shape[1] + 30:
        pairs = all_eigenpairs(matrix)
        return Ritz(pairs.values[: start.shape[1]], pairs.vectors[:, : start.shape[1]])
    for _ in range(restarts):
        pairs = top_eigenpairs(matrix.__matmul__, start, 3)
        start = pairs.vectors
    return pairs


def _best_point(
    s: NDArray[Any], factor: NDArray[Any], d: int, penalty: Penalty
) -> tuple[NDArray[Any], float]:
    """Turn a point of the Fantope into a feasible one with a high objective."""
    if penalty.nonnegative:
        candidates = _nonnegative_points(factor)
    else:
        # Genes that are nearly out still pay the penalty against all the others.
        lengths = np.linalg.norm(factor, axis=1, keepdims=True)
        trimmed = factor * (lengths > 1e-3 / np.sqrt(len(s)))
        candidates = [feasible(trimmed, d).astype(s.dtype)]
    values = [penalty.objective(s, candidate.astype(s.dtype)) for candidate in candidates]
    return candidates[int(np.argmax(values))], max(values)


def _nonnegative_points(factor: NDArray[Any]) -> list[NDArray[Any]]:
    """Return factors of trace 1 whose products have no negative entry."""
    factor = factor.astype(np.float64)
    leading = np.maximum(factor[:, :1] * np.copysign(1, factor[:, 0].sum()), 0)
    # Drop the negative entries of X, then add to the diagonal what makes it semidefinite again.
    # Adding in proportion to each gene's size costs the least.
    lengths = np.linalg.norm(factor, axis=1)
    rows = np.flatnonzero(lengths > 1e-3 / np.sqrt(len(factor)))
    roots = np.sqrt(lengths[rows, None])
    scaled = factor[rows] / roots
    values, vectors = np.linalg.eigh(np.maximum(scaled @ scaled.T, 0))
    mended = np.zeros((len(factor), len(rows)))
    mended[rows] = roots * vectors * np.sqrt(values - min(values[0], 0))
    return [point / np.linalg.norm(point) for point in (leading, mended)]
