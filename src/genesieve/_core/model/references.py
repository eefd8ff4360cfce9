"""Choose the reference genes, among which a panel's genes are ranked."""

from dataclasses import dataclass

import numpy as np

from genesieve._core.design import group_means
from genesieve._core.jit import kernel
from genesieve._core.matrix import Matrix, cross, scan
from genesieve._core.model.discriminant import Regression
from genesieve._core.types import Floats, Ints

N_REFERENCES = 20
_FEWEST = 8
_LEADING = 20  # genes whose sum stands in for any panel
_INVOLVEMENT = 3  # a reference that moves with the panel takes its signal away, so this counts most
_SD_PER_MAD = 1.4826


@dataclass(frozen=True, eq=False)
class GeneSurvey:
    """The level and the spread of every gene within batches, and its fitness as a reference."""

    level: Floats
    spread: Floats
    by_level: Ints
    unrest: Floats
    """The sum of its ranks by its spread, its involvement, and its change between batches."""
    middle: float
    reliability: float
    """The share of the variance between the levels that is not sampling error."""

    @classmethod
    def of(cls, matrix: Matrix, regression: Regression) -> "GeneSurvey":
        """Make two passes over the training rows."""
        moments = scan(matrix, regression.design.batches)
        shares = np.sqrt(moments.counts) / np.sqrt(moments.counts).sum()
        level = shares @ moments.means
        spread = shares @ np.sqrt(moments.squares / moments.counts[:, None])
        unrest = _ranks(spread) + _INVOLVEMENT * _ranks(_involvement(matrix, regression, spread))
        if len(shares) > 1:
            unrest += _ranks(_ranks(moments.means).std(axis=0))
        unrest[~moments.varies] = unrest.max() + 1
        middle, error = np.median(level), np.median(spread) ** 2 / regression.design.n_donors
        variance = max((_SD_PER_MAD * np.median(np.abs(level - middle))) ** 2, error, 1e-300)
        return cls(
            level,
            spread,
            np.argsort(level, kind="stable"),
            unrest,
            float(middle),
            float(1 - error / variance),
        )

    def references(self, genes: Ints) -> Ints:
        """Choose quiet genes at the levels that the panel's values take, where ranks tell most.

        Levels count only as far as they are reliable: a gene that is extreme by chance will not
        be so again.
        """
        count, levels = min(N_REFERENCES, len(self.level) - len(genes)), self.level[self.by_level]
        if count < _FEWEST:
            return genes[:0]
        steps = (np.arange(count) + 0.5) / count
        taken = np.sort(
            self.level[genes] + np.outer(3 * steps - 1.5, self.spread[genes]), axis=None
        )
        targets = taken[(steps * len(taken)).astype(np.intp)].clip(levels[0], levels[-1])
        places = levels.searchsorted(self.middle + self.reliability * (targets - self.middle))
        unrest = self.unrest.copy()
        unrest[genes] = np.inf
        reach = max(len(levels) // (2 * N_REFERENCES), 2)
        return self.by_level[_quietest_near(places, reach, unrest[self.by_level])]


def effect_sizes(matrix: Matrix, averaging: Floats, spread: Floats) -> Floats:
    """Return the classes' differences from their mean, over the spread plus its median.

    `averaging` is that of a `Regression`, or a stack of them. Of two classes only the second is
    given. The sizes are rounded, so that storage cannot break a tie.
    """
    contrasts = averaging - averaging.mean(axis=-2, keepdims=True)
    contrasts = contrasts[..., int(averaging.shape[-2] == 2) :, :]
    differences = cross(matrix, np.ascontiguousarray(contrasts.reshape(-1, matrix.shape[0]).T))
    sizes = (differences / (spread + np.median(spread) + 1e-300)).round(9)
    return sizes.reshape(*contrasts.shape[:-1], -1)


def _involvement(matrix: Matrix, regression: Regression, spread: Floats) -> Floats:
    """Say how closely each gene follows the leading ones or, among many classes, any class.

    Where the outcome is noisy, a gene of the panel's own programme may well show no effect.
    """
    effects, batches = effect_sizes(matrix, regression.averaging, spread), regression.design.batches
    if len(effects) > 1:
        return np.abs(effects).max(axis=0)
    divisors = np.where(spread > 0, spread, np.inf)
    leading = np.argsort(-np.abs(effects[0]), kind="stable")[:_LEADING]
    total = matrix.select(columns=leading).to_dense() @ (np.sign(effects) / divisors)[:, leading].T
    total -= total.mean() if batches is None else group_means(total, batches)[batches]
    return (np.abs(cross(matrix, total / len(total))[0]) / divisors).round(9)


def _ranks(values: Floats) -> Floats:
    """Count the lower values along the last axis."""
    if values.ndim > 1:
        return np.array([_ranks(row) for row in values])
    ranks, order = np.empty(len(values)), values.argsort()
    ranks[order] = values[order].searchsorted(values[order])
    return ranks


@kernel
def _quietest_near(places: Ints, reach: int, unrest: Floats) -> Ints:
    # For each place, the least unrest within reach, or else the nearest beyond that is finite.
    # Overwrites unrest, so that none is taken twice.
    chosen = places.copy()
    for i, place in enumerate(places):
        least, distance = np.inf, 0
        while distance <= reach or least == np.inf:
            for j in (place - distance, place + distance):
                if 0 <= j < len(unrest) and unrest[j] < least:
                    least, chosen[i] = unrest[j], j
            distance += 1
        unrest[chosen[i]] = np.inf
    return chosen
