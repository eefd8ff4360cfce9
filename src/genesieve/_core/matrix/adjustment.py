"""Remove batches and covariates from a matrix, without changing or copying its values."""

from dataclasses import replace

import numpy as np

from genesieve._core.design import Design
from genesieve._core.matrix.blocks import Matrix, Offset
from genesieve._core.matrix.moments import Moments, less_offset
from genesieve._core.matrix.products import cross
from genesieve._core.types import Ints


def adjust(matrix: Matrix, moments: Moments, design: Design) -> tuple[Matrix, Moments]:
    """Subtract what batches and covariates explain; return the matrix and its moments by class.

    Each gene is regressed on them together with the outcome, and only their part is removed. The
    effect of the outcome thus stays, as it is within batches. Genes keep their overall mean. One
    that is wholly explained no longer `varies`.

    Everything is learnt from the rows of `matrix`, so pass the training rows only. `moments` are
    those of the stored values by class. It takes two passes, or none without a nuisance.
    """
    if not design.has_nuisance or not design.basis.shape[1]:
        return matrix, moments
    effects = cross(matrix, design.within_outcome(design.basis))
    adjusted = replace(matrix, offset=Offset(design.basis, effects))
    return adjusted, less_offset(moments, adjusted, design.classes)


def adjust_like(trained: Matrix, design: Design, train: Ints, matrix: Matrix) -> Matrix:
    """Subtract from all rows of `matrix` the effects that `adjust` learnt on its rows `train`.

    `design` describes all rows, and `trained` is what `adjust` gave for ``design.select(train)``,
    with the genes of `matrix`. A batch that training did not see is taken for an average one.
    """
    if trained.offset is None:
        return matrix
    columns = design.nuisance()
    columns -= columns[train].mean(axis=0)
    factors = columns @ np.linalg.lstsq(columns[train], trained.offset.factors, rcond=1e-7)[0]
    return replace(matrix, offset=Offset(factors, trained.offset.effects))
