"""S from passes over the data, for input that is sparse or too large to standardise in memory.

What is computed, and how it is rounded, depends on the values alone and not on their storage.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from genesieve._core import memory, parallel
from genesieve._core.jit import kernel
from genesieve._core.matrix.blocks import Block, Matrix, dense_pieces
from genesieve._core.matrix.gram import TILE_ROWS, Gram, HeldGram, R, TileVisitor, mirrored, tiles
from genesieve._core.matrix.moments import Moments
from genesieve._core.matrix.products import cross
from genesieve._core.types import Floats, Ints

_SPARSE_BELOW = 0.2  # the share of nonzeros at which BLAS overtakes the sparse kernel
_HELD_VALUES = 2**26
_STRIPE_VALUES = 2**25
_POOL = 2048  # genes whose part of S is kept, so that most blocks need no pass
_WHOLE = 4096  # up to here, S is kept whole once any of its rows is
_GENES_PER_TASK = 64


def gram_of(matrix: Matrix, moments: Moments, scale: bool) -> Gram:
    """Choose how to compute S for genes that are not constant."""
    n, p = matrix.shape
    # Held values are multiplied in single precision, so BLAS wins at half the share of nonzeros.
    if n * p <= _HELD_VALUES and moments.detected.sum() >= _SPARSE_BELOW / 2 * n * p:
        return HeldGram(matrix, moments, scale)
    return StreamedGram(matrix, moments, scale)


class StreamedGram(Gram):
    """Each pass over the data yields a stripe of rows of S."""

    def __init__(self, matrix: Matrix, moments: Moments, scale: bool) -> None:
        super().__init__(moments, scale)
        self._matrix, self._mean = matrix.stored, moments.mean
        # Passes read the stored values X. For an offset ZB, with Z centred, the adjusted values
        # have the products X'X - B'D - D'B, where D = Z'X - Z'ZB / 2. That is X'X - left' right.
        self._left = self._right = np.empty((0, self.size))
        if matrix.offset is not None:
            centre, b = matrix.offset.factors.mean(axis=0), matrix.offset.effects
            z = matrix.offset.factors - centre
            d = cross(matrix.stored, z) - z.T @ z @ b / 2
            self._left, self._right = np.vstack([b, d]), np.vstack([d, b])
            self._mean = self._mean + centre @ b
        # Sparse genes are centred afterwards: X'X - n mm'. That cancels only where the mean dwarfs
        # the spread. Such a gene has next to no zeros, so it costs nothing to centre it first.
        self._shift = np.where(self._mean**2 > 100 * moments.variance, self._mean, 0)
        self._likely = np.arange(self.size if self.size <= _POOL else 0)
        self._pool, self._pooled = np.arange(0), np.empty((0, 0))
        self._rows: dict[int, Floats] | None = None

    def expect_rows(self) -> None:
        """Keep whole rows of S, in place of the pool."""
        self._rows = self._rows or {}

    def expect(self, priority: Floats) -> None:
        """Choose the genes that the next pass for a block fetches as well."""
        self._likely = np.argsort(-priority, kind="stable")[: np.count_nonzero(priority)]

    def block(self, rows: Ints, columns: Ints) -> Floats:
        """Read from the pool of genes, after a pass that renews it if any are missing."""
        if self._rows is not None:
            few, many = (rows, columns) if len(rows) < len(columns) else (columns, rows)
            block = np.array([row[many] for row in self._whole_rows(few)])
            return block if len(rows) < len(columns) else block.T
        wanted = np.union1d(rows, columns)
        if not np.isin(wanted, self._pool).all():
            if len(wanted) > _POOL and len(wanted) > 2 * len(columns):
                return self._narrow_block(rows, columns)
            others = self._likely[~np.isin(self._likely, wanted)]
            self._pool = np.union1d(wanted, others[: max(_POOL - len(wanted), len(wanted) // 4)])
            self._pooled = mirrored(self._stripe(self._pool, len(self._pool)))
        return self._pooled[np.ix_(*(np.searchsorted(self._pool, g) for g in (rows, columns)))]

    def _whole_rows(self, genes: Ints) -> list[Floats]:
        """Return rows of S. A pass for missing ones also fetches those likely to be needed next."""
        assert self._rows is not None
        kept, room = self._rows, _STRIPE_VALUES // self.size
        if missing := [gene for gene in genes.tolist() if gene not in kept]:
            everyone = np.arange(self.size)
            likely = (everyone if self.size <= _WHOLE else self._likely)[:room]
            if kept and self._matrix.in_memory:  # passes are cheap, and guesses are not
                likely = likely[: room // 4]
            new = np.union1d(missing, np.setdiff1d(likely, list(kept)))
            spare = np.setdiff1d(list(kept), np.union1d(likely, genes))
            for gene in spare[: max(len(kept) + len(new) - room, 0)].tolist():
                del kept[gene]
            order = np.concatenate([new, np.setdiff1d(everyone, new)])
            stripe, back = mirrored(self._stripe(order, len(new))), np.argsort(order)
            kept.update(zip(new.tolist(), (row[back] for row in stripe), strict=True))
        return [kept[gene] for gene in genes.tolist()]

    def _narrow_block(self, rows: Ints, columns: Ints) -> Floats:
        genes = np.concatenate([columns, np.setdiff1d(rows, columns)])
        stripe = mirrored(self._stripe(genes, len(columns)))
        order = np.argsort(genes)
        return stripe.T[order[np.searchsorted(genes, rows, sorter=order)]]

    def times(self, vectors: Floats) -> Floats:
        """Make one pass."""
        weighted = vectors * self._weights[:, None]
        if self._is_sparse(np.arange(self.size)):
            visit = partial(_sparse_times, self._shift, self._mean - self._shift, weighted)
        else:
            visit = partial(_dense_times, self._mean, weighted)
        products = sum(self._matrix.map_blocks(visit)) - self._left.T @ (self._right @ weighted)
        return products * self._weights[:, None]

    def map_tiles(self, visit: TileVisitor[R], error: float) -> Iterator[R]:
        """Make a pass for each stripe. Stripes are larger where passes are dear."""
        size, top = self.size, 0
        budget = min(_STRIPE_VALUES, max(size**2 // 8, _POOL**2)) * (
            1 if self._matrix.in_memory else 2
        )
        while top < size:
            genes = np.arange(top, size)
            height = min(max(1, budget // len(genes) // TILE_ROWS) * TILE_ROWS, len(genes))
            if size <= _WHOLE and self._rows is not None:
                height = min(TILE_ROWS, len(genes))
                stripe = np.array([row[top:] for row in self._whole_rows(genes[:height])])
            elif size <= _POOL:
                stripe, height = self.block(genes, genes), size
            else:
                stripe = self._stripe(genes, height, as_sparse=self._is_sparse(np.arange(size)))
            parts = tiles(top, top + height, size)
            yield from parallel.imap(partial(_visit_tile, visit, stripe, top), parts)
            top += height
            del stripe

    def _is_sparse(self, genes: Ints) -> bool:
        return bool(self.detected[genes].mean() < _SPARSE_BELOW * self.n_samples)

    def _stripe(self, genes: Ints, height: int, as_sparse: bool | None = None) -> Floats:
        """Compute S for the first `height` of `genes` against all, on and above the diagonal."""
        job = f"Correlating {height:,} genes with {len(genes):,}"
        memory.require(16 * height * len(genes), job, "Use fewer genes or a larger penalty.")
        out = np.full((height, len(genes)), 0.0)  # lazy zeros would fault twice: read, then write
        matrix = self._matrix.select(columns=genes)
        mean, shift, weights = self._mean[genes], self._shift[genes], self._weights[genes]
        if self._is_sparse(genes) if as_sparse is None else as_sparse:
            for indexed in matrix.map_blocks(partial(_index_block, shift, height), "Correlating"):
                add = partial(_add_sparse_products, out, indexed)
                list(parallel.imap(add, range(0, height, _GENES_PER_TASK)))
            offset = mean - shift
        else:
            for block in matrix.blocks("Correlating"):
                for piece in dense_pieces(block):
                    add = partial(_add_dense_products, out, piece - mean)
                    list(parallel.imap(add, tiles(0, height, len(genes))))
            offset = np.zeros(len(genes))
        if len(self._left):
            left, right = self._left[:, genes[:height]], self._right[:, genes]
            for top in range(0, height, TILE_ROWS):
                out[top : top + TILE_ROWS] -= left[:, top : top + TILE_ROWS].T @ right
        for i, row in enumerate(out):
            row -= self.n_samples * offset[i] * offset
            row *= weights[i] * weights
        return out


def _visit_tile(visit: TileVisitor[R], stripe: Floats, top: int, tile: tuple[slice, slice]) -> R:
    rows, columns = (slice(part.start - top, part.stop - top) for part in tile)
    return visit(stripe[rows, columns], tile[0].start, tile[1].start)


def _shifted(block: Block, shift: Floats) -> sparse.csr_array:
    """Return ``block - shift`` as a sparse array; `shift` is zero for nearly every gene."""
    rows = block if sparse.issparse(block) else sparse.csr_array(block)
    if shift.any():
        ones = sparse.csr_array(np.ones((block.shape[0], 1)))
        rows = rows - ones @ sparse.csr_array(shift[None])
        rows.sort_indices()
    return rows


def _index_block(shift: Floats, height: int, block: Block, _: slice) -> tuple[NDArray[Any], ...]:
    """Return a block's CSR arrays, and where each of the first `height` genes occurs in them."""
    rows = _shifted(block, shift)
    places = np.flatnonzero(rows.indices < height)
    counts = np.diff(np.searchsorted(places, rows.indptr))
    indptr = np.concatenate([[0], np.cumsum(counts)])
    by_gene = sparse.csr_array(
        (places, rows.indices[places], indptr), (len(counts), height)
    ).tocsc()
    return (
        rows.data.copy(),
        rows.indices.astype(np.uint16 if rows.shape[1] <= 2**16 else np.uint32),
        by_gene.indptr.astype(np.uint64),
        by_gene.data.astype(np.uint64),
        rows.indptr[by_gene.indices + 1].astype(np.uint64),
    )


@kernel(reorder_sums=True)
def _add_sparse_products(out: Floats, indexed: tuple[NDArray[Any], ...], first: int) -> None:
    # For each cell that expresses a gene, add that value times the rest of the cell's row to the
    # gene's row of out. Memory traffic sets the pace, so the scattered sums go to a row that stays
    # in the cache. Unsigned positions spare the test for negative ones.
    data, indices, offsets, starts, stops = indexed
    sums = np.zeros(out.shape[1])
    for gene in range(first, min(first + _GENES_PER_TASK, len(out))):
        for cell in range(offsets[gene], offsets[gene + 1]):
            value = np.float64(data[starts[cell]])
            for k in range(starts[cell], stops[cell]):
                sums[indices[k]] += value * data[k]
        if offsets[gene] < offsets[gene + 1]:
            row, new = out[gene, gene:], sums[gene:]
            for j in range(len(row)):
                row[j] += new[j]
                new[j] = 0


def _add_dense_products(out: Floats, centred: Floats, tile: tuple[slice, slice]) -> None:
    rows = slice(tile[0].start, min(tile[0].stop, len(out)))
    out[rows, tile[1]] += centred[:, rows].T @ centred[:, tile[1]]


def _sparse_times(shift: Floats, offset: Floats, vectors: Floats, block: Block, _: slice) -> Floats:
    rows = _shifted(block, shift).astype(np.float64)
    scores = rows @ vectors - offset @ vectors
    return rows.T @ scores - np.outer(offset, scores.sum(axis=0))


def _dense_times(mean: Floats, vectors: Floats, block: Block, _: slice) -> Floats:
    centred = (piece - mean for piece in dense_pieces(block))
    return sum((z.T @ (z @ vectors) for z in centred), np.zeros_like(vectors))
