"""Bootstraps, subsamples and shuffles that keep every class and never split a donor."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from genesieve._core.design import Design, grouped, indicators, recoded
from genesieve._core.types import Floats, Ints
from genesieve._messages import InputError, arg

_ATTEMPTS = 1000
_DEAL = 40
_FEWEST = 3  # donors with which a stratum has room to vary


@dataclass(frozen=True, eq=False)
class Draw:
    """The samples of one ensemble member."""

    rows: Ints
    copies: Floats
    """How often each of `rows` was drawn."""
    held_out: Ints
    """Some rows of the donors that were not drawn; empty unless asked for."""

    @classmethod
    def of(cls, sample: Ints) -> "Draw":
        """Count the repeats in a sample of rows."""
        copies = np.bincount(sample)
        rows = np.flatnonzero(copies > 0)
        return cls(rows, copies[rows].astype(float), rows[:0])


def thin(design: Design, rows: Ints, cap: int, rng: np.random.Generator) -> Ints:
    """Keep at most `cap` of `rows` in each class, at random, in increasing order."""
    if len(rows) <= cap:
        return rows
    by_class = (rows[places] for places in grouped(design.classes[rows]))
    kept = [own if len(own) <= cap else rng.choice(own, cap, False) for own in by_class]
    return np.sort(np.concatenate(kept))


def bootstraps(design: Design, count: int, cap: int, rng: np.random.Generator) -> list[Draw]:
    """Draw donors with replacement within class and batch, and about `cap` rows a class at most."""
    strata = [part for own in _by_outcome(design) for part in _by_batch(design, own)]
    if design.donors is None:
        shares = np.minimum(cap / design.counts, 1)
        sizes = [max(1, round(len(own) * shares[design.classes[own[0]]])) for own in strata]
        samples = [sample for _ in range(0, count, _DEAL) for sample in _deal(strata, sizes, rng)]
    else:
        bags = iter(lambda: [d for own in strata for d in rng.choice(own, len(own))], None)
        complete = islice(_covering(design, map(np.array, bags)), count)
        samples = [thin(design, _rows_of(design, bag), cap, rng) for bag in complete]
    return [Draw.of(sample) for sample in samples[:count]]


def with_held_out(design: Design, draw: Draw, cap: int, rng: np.random.Generator) -> Draw:
    """Add at most `cap` rows of each class from the donors that `draw` does not touch."""
    rest = _rows_without(design, design.units[draw.rows])
    return replace(draw, held_out=thin(design, rest, cap, rng))


def splits(
    design: Design, share: float, rng: np.random.Generator, *, both_complete: bool = False
) -> Iterator[tuple[Ints, Ints]]:
    """Split the rows by donor without end, about `share` of each class to the first part.

    The second parts are dealt in rounds, as in repeated cross-validation, so every donor is in one
    before any is in it again. The first part has every class. So has the second if each donor has
    one class, or if asked.
    """
    batches, fewest = _of_donors(design, design.batches), 2 if design.outcome == "number" else 1
    decks = [_folds(own, batches[own], share, fewest, rng) for own in _by_outcome(design)]
    firsts = (np.concatenate(parts) for parts in zip(*decks, strict=True))
    for first in _covering(design, firsts, both_complete):
        if len(first) < design.n_donors:
            yield _rows_of(design, first), _rows_without(design, first)


def batch_splits(design: Design, most: int, rng: np.random.Generator) -> list[tuple[Ints, Ints]]:
    """Split the rows into all other batches and one batch, or one of `most` groups of batches.

    A donor with rows on both sides keeps those of one, at random. Either part may lack a class.
    """
    if design.batches is None or design.n_batches < 2:
        return []
    folds = np.arange(design.n_batches)
    folds = (folds if len(folds) <= most else rng.permutation(folds) % most)[design.batches]
    found = []
    for inside in (folds == fold for fold in range(folds.max() + 1)):
        shared = rng.permutation(np.intersect1d(design.units[inside], design.units[~inside]))
        tested, trained = (np.isin(design.units, shared[side::2]) for side in (0, 1))
        found.append((np.flatnonzero(~inside & ~tested), np.flatnonzero(inside & ~trained)))
    return found


def matched_sets(design: Design) -> Ints:
    """Group the rows so that, within a group, batch and covariates say nothing of the outcome.

    Each batch is subclassified on the outcome that the covariates predict (Rosenbaum and Rubin,
    1984). Sets grow as the root of the study's size, so that both bias and noise vanish with it.
    """
    sets = np.zeros(len(design), dtype=np.intp) if design.batches is None else design.batches.copy()
    if design.covariates is None:
        return sets
    outcome = indicators(design.classes) if design.values is None else design.response[:, None]
    outcome = (outcome - outcome.mean(axis=0)) / outcome.std(axis=0)
    predicted = np.round(outcome - design.residuals(outcome), 9)
    # The rows of a donor count once for each prediction that they have.
    _, first, case = np.unique(np.column_stack([design.units, sets, predicted]), True, True, axis=0)
    rarest = design.donor_counts.min() / design.n_donors
    found = []
    for own in grouped(sets[first]):
        largest = max(2 * _FEWEST, np.sqrt(len(own) / min(rarest, 0.5)))
        found += _bisected(predicted[first], own, largest)
    codes = np.empty(len(first), dtype=np.intp)
    codes[np.concatenate(found)] = np.repeat(np.arange(len(found)), [len(own) for own in found])
    return codes[case.ravel()]


def shuffled(design: Design, rng: np.random.Generator, sets: Ints | None = None) -> Design:
    """Permute the outcome, so that it keeps its tie to donors, batches and covariates alone.

    Donors with one outcome swap it within `sets`, by default the `matched_sets`. A donor with
    several has them permuted among its own rows of the same batch.
    """
    sets, units = matched_sets(design) if sets is None else sets, design.units
    outcome = {name: getattr(design, name) for name in ("classes", "values", "events")}
    outcome = {name: part for name, part in outcome.items() if part is not None}
    first = _of_donors(design, np.arange(len(design)))
    differs = np.any([part != part[first[units]] for part in outcome.values()], axis=0)
    pure = np.bincount(units, differs) == 0
    first[pure] = first[pure][_permuted_within(sets[first[pure]], rng)]
    own = units if design.batches is None else units * design.n_batches + design.batches
    source = np.where(pure[units], first[units], _permuted_within(own, rng))
    return replace(design, **{name: part[source] for name, part in outcome.items()})


def _permuted_within(codes: Ints, rng: np.random.Generator) -> Ints:
    source = np.empty(len(codes), dtype=np.intp)
    source[np.argsort(codes, kind="stable")] = np.lexsort((rng.random(len(codes)), codes))
    return source


def _bisected(points: Floats, own: Ints, largest: float) -> list[Ints]:
    """Cut `own` of `points` near the median of their longest axis, until no part is too large."""
    if len(own) <= largest or not np.ptp(points[own], axis=0).any():
        return [own]
    axis = np.linalg.svd(points[own] - points[own].mean(axis=0), full_matrices=False)[2][0]
    place = recoded((points[own] * axis).sum(axis=1))
    low = place <= np.abs(np.bincount(place).cumsum() - len(own) / 2).argmin()
    if low.all():
        return [own]
    return _bisected(points, own[low], largest) + _bisected(points, own[~low], largest)


def _of_donors(design: Design, codes: Ints | None) -> Ints:
    """Give each donor the code of one of its rows."""
    found = np.zeros(design.n_donors, dtype=np.intp)
    found[design.units] = 0 if codes is None else codes
    return found


def _by_outcome(design: Design) -> list[Ints]:
    """Group the donors by their rarest class, or by whether they had an event."""
    if design.events is not None:
        return grouped(np.minimum(np.bincount(design.units, design.events), 1).astype(np.intp))
    if design.donors is None:
        return grouped(design.classes)
    return grouped(np.where(design.presence, design.donor_counts, np.inf).argmin(axis=1))


def _by_batch(design: Design, donors: Ints) -> list[Ints]:
    """Divide `donors` by batch. Those of whom a batch has very few stay together."""
    if design.batches is None:
        return [donors]
    batches = _of_donors(design, design.batches)[donors]
    batches[np.bincount(batches)[batches] < _FEWEST] = -1
    return [donors[places] for places in grouped(batches)]


def _deal(strata: list[Ints], sizes: list[int], rng: np.random.Generator) -> Ints:
    """Deal a round of samples in which the rows of a stratum are all used equally often.

    This balanced bootstrap (Davison, Hinkley and Schechtman, 1986) spares the ensemble the luck
    of the draw. Rounds have a fixed length, so a smaller ensemble is part of a larger.
    """
    decks = (
        np.resize(rng.permutation(own), _DEAL * size)
        for own, size in zip(strata, sizes, strict=True)
    )
    return np.hstack([rng.permutation(deck).reshape(_DEAL, -1) for deck in decks])


def _folds(
    donors: Ints, batches: Ints, share: float, fewest: int, rng: np.random.Generator
) -> Iterator[Ints]:
    """Yield `share` of `donors`, leaving out `fewest` or more in turn, evenly from each batch."""
    n = len(donors)
    while n == 1:
        yield donors[: int(rng.random() < share)]
    left_out = int(np.clip(n - round(share * n), fewest, n - fewest))
    folds = -(-n // left_out)
    while True:
        deck = np.roll(donors[np.lexsort((rng.random(n), batches))], rng.integers(n))
        for fold in rng.permutation(folds):
            yield np.delete(deck, (fold + folds * np.arange(left_out)) * n // (folds * left_out))


def _covering(design: Design, draws: Iterable[Ints], leaving_some: bool = False) -> Iterator[Ints]:
    """Pass on those `draws` of donors that have every class between them."""
    failures = 0
    for donors in draws:
        taken = design.presence[donors].sum(axis=0)
        if taken.all() and not (leaving_some and (taken == design.donor_counts).any()):
            failures = 0
            yield donors
        elif (failures := failures + 1) == _ATTEMPTS:
            raise InputError(
                "The classes are spread over too few donors for a resample to hold them all.",
                "Merge the rarest classes.",
                f"Or leave them out with {arg('groups')}.",
            )


def _copies(design: Design, donors: Ints) -> Ints:
    return np.bincount(donors, minlength=design.n_donors)[design.units]


def _rows_of(design: Design, donors: Ints) -> Ints:
    return np.repeat(np.arange(len(design)), _copies(design, donors))


def _rows_without(design: Design, donors: Ints) -> Ints:
    return np.flatnonzero(_copies(design, donors) == 0)
