"""Convex sparse PCA: maximise ``tr(SX) - penalty(X)`` over ``0 <= X <= I, tr X = d``.

`search` is the way in. It calls `fit`, which runs either the sequence of `programmes` on a
`deflation` of S, or one joint program with the penalty from a `path`. Each program is solved by
`dense` on a `working_set` of genes, and proved for all genes by its `extension`.
"""

from genesieve._core.fantope.dense import BYTES_PER_ENTRY, DenseFit, relative_gap, solve_dense
from genesieve._core.fantope.penalty import Penalty

__all__ = ["BYTES_PER_ENTRY", "DenseFit", "Penalty", "relative_gap", "solve_dense"]
