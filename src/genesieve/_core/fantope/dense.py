"""Solve the program for a matrix that is held whole, until the duality gap is small."""

import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from genesieve._core import parallel
from genesieve._core.fantope.methods import METHODS, Method, Start
from genesieve._core.fantope.penalty import Penalty
from genesieve._core.fantope.projection import all_eigenpairs, feasible
from genesieve._core.lanczos import Ritz, top_eigenpairs
from genesieve._core.matrix.gram import mirrored
from genesieve._core.types import Floats

BYTES_PER_ENTRY = 64
"""Peak memory of a solve, for each entry of its matrix."""

_SPARE = 6
_SINGLE_PRECISION = 2e-6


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
) -> Start:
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
    return Start(low, d, penalty, feasible(factor, d).astype(dtype), clipped, pairs, rng)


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
