"""Per-gene, per-group moments in one pass, rounded alike for dense and sparse storage."""

from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from genesieve._core import memory, parallel
from genesieve._core.design import group_means, grouped
from genesieve._core.jit import kernel
from genesieve._core.matrix.blocks import Block, Matrix, dense_pieces
from genesieve._core.types import Bools, Floats, Ints

_MANY_SUMS = 2**19  # groups x genes; with more, merging each block's sums costs more than the block
_EXPLAINED = 1e-8  # the share of its variance below which an adjusted gene counts as constant


@dataclass(frozen=True, eq=False)
class Moments:
    """What one pass tells of a matrix. Two-dimensional fields are groups x genes."""

    counts: Ints
    """Samples in each group."""
    means: Floats
    squares: Floats
    """Sums of squared deviations from the group's mean."""
    detected: Floats
    """Numbers of nonzero values, as stored."""
    low: Floats
    high: Floats
    """After adjustment, the stored extremes shrunk towards the mean as the spread has."""

    @cached_property
    def mean(self) -> Floats:
        """Mean over all samples."""
        return (self.means * (self.counts / self.counts.sum())[:, None]).sum(axis=0)

    @cached_property
    def variance(self) -> Floats:
        """Variance over all samples, with divisor n - 1; exactly 0 for a constant gene."""
        between = self.counts[:, None] * (self.means - self.mean) ** 2
        return (self.squares + between).sum(axis=0) * self.varies / max(self.counts.sum() - 1, 1)

    @property
    def varies(self) -> Bools:
        """False for constant genes. Exact, where a rounded variance is not."""
        return self.high > self.low

    def select(self, columns: Ints | Bools) -> "Moments":
        """Keep some genes."""
        by_group = (self.means, self.squares, self.detected)
        means, squares, detected = (np.ascontiguousarray(a[:, columns]) for a in by_group)
        low, high = self.low[columns], self.high[columns]
        return Moments(self.counts, means, squares, detected, low, high)


def scan(matrix: Matrix, groups: Ints | None = None) -> Moments:
    """Compute the moments within `groups`, a code from 0 for each row (default: one group)."""
    n, p = matrix.shape
    codes = np.zeros(n, dtype=np.intp) if groups is None else np.array(groups, dtype=np.intp)
    n_groups = int(codes.max()) + 1
    if matrix.offset is not None:
        return less_offset(scan(matrix.stored, codes), matrix, codes)
    in_place = n_groups * p > _MANY_SUMS and n > 10 * n_groups > 100
    memory.require(
        24 * n_groups * p * (3 if in_place else 3 + 2 * parallel.n_threads()),
        f"Summarising {p:,} genes in {n_groups:,} groups",
        "Merge groups or use fewer genes.",
    )
    if in_place:
        return _scan_in_place(matrix, codes, n_groups)
    blocks = matrix.map_blocks(partial(_scan_block, codes, n_groups), "Reading")
    return reduce(_merge, blocks)


def less_offset(stored: Moments, matrix: Matrix, groups: Ints) -> Moments:
    """Turn the moments of the `stored` values into those of the adjusted `matrix`, in one pass."""
    # With z centred within a group, and b a gene's effects: |x - zb|^2 = |x|^2 - 2 x'zb + b'z'zb.
    assert matrix.offset is not None
    factors, effects = matrix.offset.factors, matrix.offset.effects
    centres = group_means(factors, groups)
    within = factors - centres[groups]
    visit = partial(_offset_products, within, np.ascontiguousarray(effects.T), groups, len(centres))
    squares = stored.squares - 2 * sum(matrix.stored.map_blocks(visit, "Adjusting"))
    for rows in grouped(groups):
        squares[groups[rows[0]]] += (within[rows].T @ within[rows] @ effects * effects).sum(axis=0)
    means, squares = stored.means - centres @ effects, np.maximum(squares, 0)
    moments = replace(stored, means=means, squares=squares)
    left = moments.variance / np.where(stored.varies, stored.variance, 1)
    shrink = np.sqrt(left) * (left > _EXPLAINED)
    low, high = (moments.mean + shrink * (end - stored.mean) for end in (stored.low, stored.high))
    return replace(moments, low=low, high=high)


def _offset_products(
    factors: Floats, effects: Floats, groups: Ints, n_groups: int, block: Block, rows: slice
) -> Floats:
    """Sum, by group and gene, each value times ``factors[row] @ effects[gene]``."""
    out, factors, groups = np.zeros((n_groups, block.shape[1])), factors[rows], groups[rows]
    if sparse.issparse(block):
        _add_offset_products(block.data, block.indices, block.indptr, groups, factors, effects, out)
        return out
    for piece in dense_pieces(block):
        own, n = groups[: len(piece)], len(piece)
        piece *= factors[:n] @ effects.T
        out += sparse.csc_array((np.ones(n), own, np.arange(n + 1)), (n_groups, n)) @ piece
        factors, groups = factors[n:], groups[n:]
    return out


@kernel(reorder_sums=True)
def _add_offset_products(
    data: NDArray[Any],
    indices: NDArray[Any],
    indptr: NDArray[Any],
    groups: Ints,
    factors: Floats,
    effects: Floats,
    out: Floats,
) -> None:
    for i in range(groups.size):
        for k in range(indptr[i], indptr[i + 1]):
            j, offset = indices[k], 0.0
            for f in range(factors.shape[1]):
                offset += factors[i, f] * effects[j, f]
            out[groups[i], j] += data[k] * offset


@np.errstate(invalid="ignore", over="ignore")
def _scan_in_place(matrix: Matrix, codes: Ints, n_groups: int) -> Moments:
    """Update one set of sums over the nonzero values, block after block; then add the zeros."""
    p, top = matrix.shape[1], 0
    sums, low, high = np.zeros((n_groups, p, 3)), np.full(p, np.inf), np.full(p, -np.inf)
    for block in matrix.blocks("Reading"):
        rows, own = sparse.csr_array(block), codes[top : top + block.shape[0]]
        _update(
            rows.data, rows.indices, rows.indptr, own, np.argsort(own, stable=True), sums, low, high
        )
        top += len(own)
    counts, (detected, means, squares) = np.bincount(codes), np.moveaxis(sums, 2, 0)
    share = detected / np.maximum(counts, 1)[:, None]
    squares = squares + means**2 * detected * (1 - share)
    return _with_zeros(Moments(counts, means * share, squares, detected.copy(), low, high))


@kernel
def _update(
    data: NDArray[Any],
    indices: NDArray[Any],
    indptr: NDArray[Any],
    codes: Ints,
    order: Ints,
    sums: Floats,
    low: Floats,
    high: Floats,
) -> None:
    # Welford's update of the count, mean and squares in `sums`. Rows come group by group, so that
    # the group's sums stay in the cache.
    for i in order:
        own = sums[codes[i]]
        for k in range(indptr[i], indptr[i + 1]):
            j, v = indices[k], np.float64(data[k])
            if v != 0:
                own[j, 0] += 1
                shift = v - own[j, 1]
                own[j, 1] += shift / own[j, 0]
                own[j, 2] += shift * (v - own[j, 1])
                low[j] = v if v < low[j] else low[j]
                high[j] = v if v > high[j] else high[j]


def _with_zeros(moments: Moments) -> Moments:
    """Let the extremes cover the zeros, which the kernels need not visit."""
    has_zero = moments.detected.sum(axis=0) < moments.counts.sum()
    low = np.where(has_zero, np.minimum(moments.low, 0), moments.low)
    return replace(
        moments, low=low, high=np.where(has_zero, np.maximum(moments.high, 0), moments.high)
    )


@np.errstate(invalid="ignore", over="ignore")  # callers look for NaN in the result
def _scan_block(codes: Ints, n_groups: int, block: Block, rows: slice) -> Moments:
    # Two sweeps, as E[x^2] - E[x]^2 cancels. Both visit only the nonzero values, in row order;
    # the zeros are accounted for at the end.
    codes, p = codes[rows], block.shape[1]
    counts = np.bincount(codes, minlength=n_groups)
    means, squares, detected = np.zeros((3, n_groups, p))
    low, high = np.full(p, np.inf), np.full(p, -np.inf)
    if sparse.issparse(block):
        arrays = block.data, block.indices, block.indptr
        _sweep_sparse(*arrays, codes, counts, means, squares, detected, low, high)
    else:
        _sweep_dense(block, codes, counts, means, squares, detected, low, high)
    squares += (counts[:, None] - detected) * means**2
    return _with_zeros(Moments(counts, means, squares, detected, low, high))


@np.errstate(invalid="ignore", over="ignore")
def _merge(a: Moments, b: Moments) -> Moments:
    """Pool two sets of samples (Chan, Golub and LeVeque's update)."""
    counts = a.counts + b.counts
    share = (b.counts / np.maximum(counts, 1))[:, None]
    shift = b.means - a.means
    return Moments(
        counts,
        a.means + shift * share,
        a.squares + b.squares + shift**2 * (a.counts[:, None] * share),
        a.detected + b.detected,
        np.minimum(a.low, b.low),
        np.maximum(a.high, b.high),
    )


@kernel
def _sweep_dense(
    x: NDArray[Any],
    codes: Ints,
    counts: Ints,
    means: Floats,
    squares: Floats,
    detected: Floats,
    low: Floats,
    high: Floats,
) -> None:
    # Overwrites the last five arguments.
    for i in range(x.shape[0]):
        total, seen = means[codes[i]], detected[codes[i]]
        for j in range(x.shape[1]):
            v = np.float64(x[i, j])
            total[j] += v
            seen[j] += v != 0
            low[j] = v if v < low[j] else low[j]
            high[j] = v if v > high[j] else high[j]
    _divide_rows(means, counts)
    for i in range(x.shape[0]):
        mean, square = means[codes[i]], squares[codes[i]]
        for j in range(x.shape[1]):
            d = x[i, j] - mean[j] if x[i, j] != 0 else 0.0
            square[j] += d * d


@kernel
def _sweep_sparse(
    data: NDArray[Any],
    indices: NDArray[Any],
    indptr: NDArray[Any],
    codes: Ints,
    counts: Ints,
    means: Floats,
    squares: Floats,
    detected: Floats,
    low: Floats,
    high: Floats,
) -> None:
    # The same sums as _sweep_dense, term for term.
    for i in range(codes.size):
        total, seen = means[codes[i]], detected[codes[i]]
        for k in range(indptr[i], indptr[i + 1]):
            j, v = indices[k], np.float64(data[k])
            total[j] += v
            seen[j] += v != 0
            low[j] = v if v < low[j] else low[j]
            high[j] = v if v > high[j] else high[j]
    _divide_rows(means, counts)
    for i in range(codes.size):
        mean, square = means[codes[i]], squares[codes[i]]
        for k in range(indptr[i], indptr[i + 1]):
            d = data[k] - mean[indices[k]] if data[k] != 0 else 0.0
            square[indices[k]] += d * d


@kernel
def _divide_rows(sums: Floats, counts: Ints) -> None:
    for g in range(counts.size):
        if counts[g]:
            for j in range(sums.shape[1]):
                sums[g, j] /= counts[g]
