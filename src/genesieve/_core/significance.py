"""P-values by permutation, and their adjustment for many tests."""

from collections.abc import Callable

import numpy as np

from genesieve._core.types import Floats, Ints

FDR = 0.05
"""The adjusted p-value below which a name is given, or a finding is reported."""

_FEWEST_PERMUTATIONS, _MOST_PERMUTATIONS = 999, 19_999


def adjusted(p_values: Floats) -> Floats:
    """Adjust by Benjamini and Hochberg's method. A missing p-value counts as no test."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    ratios = p_values[order] * len(order) / np.arange(1, len(order) + 1)
    out = np.full(len(p_values), np.nan)
    out[order] = np.minimum.accumulate(ratios[::-1])[::-1]
    return out


def permutation_p_values(
    count_extreme: Callable[[Ints, int], Ints], n_tests: int, n_permutations: int | None
) -> Floats:
    """Turn counts of permutations that are as extreme as the data into p-values.

    ``count_extreme(tests, n)`` draws `n` fresh permutations for those tests. Without a given
    number, the tests that no permutation matched are repeated with enough of them to reach an
    adjusted p-value of 0.01: 999 could never show one true finding among a hundred tests.
    """
    n = n_permutations or _FEWEST_PERMUTATIONS
    extreme = count_extreme(np.arange(n_tests), n)
    p_values, unmatched = (1 + extreme) / (1 + n), np.flatnonzero(extreme == 0)
    if n_permutations is None and len(unmatched):
        more = min(100 * n_tests // len(unmatched), _MOST_PERMUTATIONS)
        if more > n:
            p_values[unmatched] = (1 + count_extreme(unmatched, more)) / (1 + more)
    return p_values
