"""Foresee from a sample of the genes whether a penalty is too small for the memory at hand."""

import numpy as np

from genesieve._core import memory
from genesieve._core.fantope.dense import BYTES_PER_ENTRY
from genesieve._core.fantope.extension import heaviest
from genesieve._core.lanczos import top_eigenpairs
from genesieve._core.matrix.gram import Gram
from genesieve._core.matrix.graph import BYTES_PER_EDGE
from genesieve._core.types import Floats
from genesieve._messages import arg

_SAMPLE = 800
_COMFORTABLE = 2**28  # what a suggested penalty may need, so that it is also quick


def require_room(gram: Gram, d: int, penalty: float) -> None:
    """Raise `MemoryError`, naming a penalty that would fit, if this one would not."""
    free = memory.available()
    if (BYTES_PER_ENTRY + BYTES_PER_EDGE / 2) * gram.size**2 <= free:
        return
    genes = np.random.default_rng(0).permutation(gram.size)[:_SAMPLE]
    sample = gram.block(genes, genes)
    if (needed := _bytes_needed(sample, gram.size, d, penalty)) <= free:
        return
    larger, room = max(penalty, 1e-3 * np.median(gram.diagonal)), min(free / 2, _COMFORTABLE)
    while larger < 1 and _bytes_needed(sample, gram.size, d, larger) > room:
        larger *= 1.25 if larger < 0.5 else 1.05
    enough = float(f"{larger * gram.unit:.3g}")
    memory.require(
        needed,
        f"Sparse PCA of {gram.size:,} genes with {arg('penalty', penalty * gram.unit)}",
        f"A larger penalty keeps fewer genes in play: {arg('penalty', enough)} would fit.",
        f"Or leave the choice to {arg('penalty', 'auto')}.",
    )


def _bytes_needed(sample: Floats, size: int, d: int, penalty: float) -> float:
    """Scale up the sample's share of linked pairs, and its share of genes in the working set."""
    links = sample - np.diag(sample.diagonal())
    soft = links - np.clip(links, -penalty, penalty)
    start = np.random.default_rng(0).standard_normal((len(soft), 2 * d))
    top = top_eigenpairs(soft.__matmul__, start, 5)
    # Random signs would give eigenvalues up to twice the typical length of a row.
    strong = top.values > 3 * np.sqrt((soft**2).sum() / len(soft))
    mass = top.vectors[:, strong] ** 2 @ top.values[strong]
    # Without strong modules, a gene still joins if its pull outweighs the penalty on joining.
    vectors = top.vectors[:, :d]
    joins = (np.abs(links @ vectors) > penalty * np.abs(vectors).sum(axis=0)).any(axis=1)
    joins[heaviest(mass, 0.01 * mass.sum())] = True
    linked, working = np.count_nonzero(soft) / soft.size, min(1.2 * joins.mean(), 1)
    return size**2 * (BYTES_PER_EDGE * linked / 2 + BYTES_PER_ENTRY * working**2)
