"""What an assay asks of its genes beside accuracy: few transcripts, and clear signals."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from genesieve._core.matrix import Block, Matrix, Moments
from genesieve._core.screening import HIGHEST_LOG, spaced
from genesieve._core.types import Floats, Ints

LAST_RESORT = 1e-6
"""The weight of a gene that is to be chosen only if no other does any good."""


@dataclass(frozen=True, eq=False)
class Assay:
    """The wishes and limits of the user. Limits are on means within a type, on a linear scale."""

    weights: Floats
    """Of the types."""
    max_expression: float | None = None
    max_total: float | None = None
    prefer_on_off: bool = False
    log_base: float = np.e
    """Unless the values show another."""

    @property
    def is_capped(self) -> bool:
        """Whether expression is limited."""
        return self.max_expression is not None or self.max_total is not None


def linear_means(
    matrix: Matrix, moments: Moments, classes: Ints, base: float, genes: Ints
) -> Floats:
    """Average ``base ** x - 1`` for `genes` in each type, or x where the values are no logarithms.

    Gives NaN if there are negative values, whose scale cannot be known.
    """
    if moments.low.min() < 0:
        return np.full((len(moments.counts), len(genes)), np.nan)
    if moments.high.max() > HIGHEST_LOG:
        return moments.means[:, genes]
    sums = partial(
        _unlogged_sums, classes, len(moments.counts), float(np.log(_log_base(matrix, base)))
    )
    total = np.zeros((len(moments.counts), len(genes)))
    for part in matrix.select(columns=genes).map_blocks(sums, "Summing expression"):
        total += part
    return total / moments.counts[:, None]


def _log_base(matrix: Matrix, otherwise: float) -> float:
    """Find the base in which a cell's two lowest values are one and two transcripts, if any."""
    cells = matrix.select(rows=spaced(matrix.shape[0], 20)).to_dense()
    lowest = [own[:2] for cell in cells if len(own := np.unique(cell[cell > 0])) > 1]
    bases = np.array([np.e, 2, 10])
    one, two = np.expm1(np.reshape(lowest, (-1, 2)).T[:, :, None] * np.log(bases))
    n_fitting = (np.abs(two / one - 2) < 1e-3).sum(axis=0)
    return float(bases[n_fitting.argmax()] if 4 * n_fitting.max() > len(cells) else otherwise)


def _unlogged_sums(
    classes: Ints, n_types: int, log_base: float, block: Block, rows: slice
) -> Floats:
    n = block.shape[0]
    members = sparse.csr_array((np.ones(n), (classes[rows], np.arange(n))), (n_types, n))
    logs = block.astype(np.float64) * log_base
    return (members @ logs.expm1()).toarray() if sparse.issparse(logs) else members @ np.expm1(logs)


def on_off(moments: Moments) -> Floats:
    """Return the share of the variance in each gene's detection that the type explains.

    It is 1 for a gene found in all cells of some types and in no others, and 0 for one that is
    found as often in every type, whatever its level.
    """
    rates = moments.detected / moments.counts[:, None]
    mean = rates.mean(axis=0)
    return rates.var(axis=0) / np.maximum(mean * (1 - mean), 1e-300)


def visibility(detected: Floats, empty: Floats) -> Floats:
    """Favour the genes that most cells of the emptiest type have, if a tenth of them are `empty`.

    A type that is known only by what it lacks would look like debris in the assay.
    """
    worst = empty.argmax()
    return np.where((detected[worst] >= 0.5) | (empty[worst] < 0.1), 1, LAST_RESORT)


def thrift(expression: Floats, room: Floats) -> Floats:
    """Weigh the genes by what they take of each type's `room`: 0 if they do not fit.

    Panels are nested, so nothing tells how many genes are still to come. To leave some room for
    them, a gene that takes more than a quarter is a last resort.
    """
    fits, modest = ((expression <= share * room[:, None]).all(axis=0) for share in (1, 0.25))
    return np.where(modest, 1, LAST_RESORT * fits)
