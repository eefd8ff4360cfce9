"""Hold out rows, and find the factor that makes a rule's logits right on them."""

from collections.abc import Iterator

import numpy as np

from genesieve._core.design import Design
from genesieve._core.types import Bools, Floats, Ints

_FOLDS, _ENOUGH_ROWS = 5, 1000
_FLATTEST = 1e-3  # a factor may leave the scores without confidence, but never reverses them


def folds(design: Design, rng: np.random.Generator) -> Iterator[Bools]:
    """Mark the rows to hold out in turn, keeping donors whole and spreading the outcomes.

    A class that would be lost to training stays in it. Many independent rows need fewer folds.
    """
    units = design.units
    label = np.zeros(units.max() + 1)
    label[units] = design.classes if design.values is None else design.values
    fold = np.empty(len(label), dtype=np.intp)
    fold[np.lexsort((rng.random(len(label)), label))] = np.arange(len(label)) % _FOLDS
    so_far = 0
    for number in range(_FOLDS):
        held_out = fold[units] == number
        left = np.bincount(design.classes[~held_out], minlength=design.n_classes)
        held_out &= left[design.classes] >= 2
        many = len(label) >= _ENOUGH_ROWS or design.n_classes > _FOLDS
        if held_out.any() and not (many and so_far >= _ENOUGH_ROWS):
            so_far += held_out.sum()
            yield held_out


def skill(logits: Floats, design: Design, rows: Ints | slice = slice(None)) -> float:
    """Rate the `logits` of some `rows`, from 0 for chance to 1."""
    if design.values is not None:
        scores, response = np.diff(logits)[:, 0], design.response[rows]
        scores -= scores.mean()
        lengths = np.linalg.norm(scores) * np.linalg.norm(response)
        return max(float(scores @ response / lengths), 0) if lengths else 0.0
    classes, odds = design.classes[rows], np.exp(logits - logits.max(axis=1, keepdims=True))
    right = odds[np.arange(len(classes)), classes] / odds.sum(axis=1)
    recall = np.average(right, weights=1 / np.bincount(classes)[classes])
    return max(float(recall * design.n_classes - 1) / (design.n_classes - 1), 0)


def best_factor(logits: Floats, design: Design, rows: Ints, *, balanced: bool = True) -> float:
    """Fit the `logits` of some `rows` to their outcomes. If `balanced`, classes count alike."""
    if design.values is None:
        return _by_likelihood(logits, design.classes[rows], balanced)
    scores, response = np.diff(logits)[:, 0], design.response[rows]
    if not (square := scores @ scores):
        return 1.0
    return float(max(scores @ response / square, _FLATTEST * np.sqrt(response @ response / square)))


def _by_likelihood(logits: Floats, classes: Ints, balanced: bool) -> float:
    """Maximise the likelihood of `classes` (temperature scaling).

    As in Platt's scaling the labels are doubted a little, by half an error in all, so that a few
    rows without an error do not make for certainty.
    """
    logits = logits - logits.max(axis=1, keepdims=True)
    if not logits.any():
        return 1.0
    weights, doubt = 1 / np.bincount(classes)[classes] ** balanced, 1 / (2 * len(classes))
    own = logits[np.arange(len(classes)), classes]
    rival = np.partition(logits, -2, axis=1)[:, -2] * (own == 0)
    target = weights @ ((1 - doubt) * own + doubt * rival)
    # The slope of the log-likelihood, target - E[logit], falls as the factor rises. Newton's steps
    # towards its root are kept within a bracket.
    low, high = _FLATTEST * min(-1 / logits.mean(), 1), np.inf
    factor = -1 / logits.mean()
    for _ in range(60):
        shares = np.exp(factor * logits)
        shares /= shares.sum(axis=1, keepdims=True)
        expected = np.einsum("ij,ij->i", shares, logits)
        curvature = weights @ (np.einsum("ij,ij,ij->i", shares, logits, logits) - expected**2)
        slope = target - weights @ expected
        low, high = (factor, high) if slope > 0 else (low, factor)
        previous, factor = factor, factor + slope / max(curvature, 1e-200)
        if not low <= factor <= min(high, 10 * previous):
            factor = np.sqrt(low * min(high, 10 * previous))
        if abs(factor - previous) < 1e-9 * factor:
            break
    return float(factor)
