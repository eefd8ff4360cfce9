"""Read a sample by the order of its own genes, which no rising transform of its values changes."""

import numpy as np

from genesieve._core.jit import kernel
from genesieve._core.types import Bools, Floats


def log_ranks(
    values: Floats, baseline: Floats | None = None, measured: Bools | None = None
) -> Floats:
    """Score each of a row's m values by ``log(m / (r - 1/2))``, where r = 1 for the highest.

    By Zipf's law this is about the log of the expression. Ties share the mean of their scores,
    except for the row's lowest value: undetected genes all get the lowest score, however many
    they are.

    If `values` has only the `measured` genes, the others keep the ranks that they have in the
    `baseline`, the mean scores in training.
    """
    m = values.shape[1] if measured is None else len(measured)
    by_place = np.log(m / (np.arange(m, 0, -1) - 0.5))
    if baseline is not None and measured is not None:
        by_place = by_place[measured[np.argsort(baseline, kind="stable")]]
    scores = np.empty(values.shape)
    _score_rows(np.ascontiguousarray(values), np.append(0, by_place.cumsum()), scores)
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
