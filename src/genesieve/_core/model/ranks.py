"""Read a sample by the order of its own genes, which no rising transform of its values changes."""

import numpy as np

from genesieve._core.jit import kernel
from genesieve._core.types import Bools, Floats


def rank_scores(
    values: Floats, *, cells: bool, baseline: Floats | None = None, measured: Bools | None = None
) -> Floats:
    """Score each value by the share u of its row that lies below it, with a variance near 1.

    The score is ``sqrt(12) u``. For `cells` it is ``-log(1 - u)``, which by Zipf's law is about the
    log of the expression. Ties share the mean of their scores, except for the row's lowest value:
    undetected genes all get the lowest score, however many they are.

    If `values` has only the `measured` genes, the others keep the ranks that they have in the
    `baseline`, the mean scores in training.
    """
    m = values.shape[1] if measured is None else len(measured)
    below = (np.arange(m) + 0.5) / m
    by_place = -np.log1p(-below) if cells else 12**0.5 * below
    if baseline is not None and measured is not None and m > values.shape[1]:
        by_place = by_place[measured[np.argsort(baseline, kind="stable")]]
    scores, running = np.empty(values.shape), np.zeros(len(by_place) + 1)
    by_place.cumsum(out=running[1:])
    _score_rows(np.ascontiguousarray(values), running, scores)
    return scores


def floor_share(values: Floats) -> Floats:
    """Return the share of each row's other values that tie with its lowest; 1 if all are equal."""
    ties = np.count_nonzero(values == values.min(axis=1, keepdims=True), axis=1) - 1
    return ties / max(values.shape[1] - 1, 1)


@kernel
def _score_rows(values: Floats, running: Floats, scores: Floats) -> None:
    # running[j] sums the scores of the j lowest places. Counting the lower values is quadratic,
    # but has no branch, and for a few hundred genes beats a sort. Overwrites scores.
    m = values.shape[1]
    above = np.empty(m)
    for i in range(values.shape[0]):
        row, floor, count = values[i], values[i, 0], 0
        for j in range(m):
            floor = min(floor, row[j])
        for j in range(m):
            above[count] = row[j]
            count += row[j] > floor
        for j in range(m):
            scores[i, j] = running[1]
            if row[j] > floor:
                first = last = m - count
                for other in range(count):
                    first += above[other] < row[j]
                    last += above[other] <= row[j]
                scores[i, j] = (running[last] - running[first]) / (last - first)
