"""Bootstraps, subsamples and shuffles that keep every class and never split a donor."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from genesieve._core.design import Design, grouped
from genesieve._core.types import Floats, Ints
from genesieve._messages import InputError, arg

_ATTEMPTS = 1000
_DEAL = 40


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
    """Draw donors with replacement within strata, and at most `cap` rows of each class."""
    strata = _strata(design)
    if design.donors is None:
        samples = [sample for _ in range(0, count, _DEAL) for sample in _deal(strata, cap, rng)]
    else:
        bags = (
            _covering(design, strata, lambda own: rng.choice(own, len(own))) for _ in range(count)
        )
        samples = [thin(design, _rows_of(design, bag), cap, rng) for bag in bags]
    return [Draw.of(sample) for sample in samples[:count]]


def with_held_out(design: Design, draw: Draw, cap: int, rng: np.random.Generator) -> Draw:
    """Add at most `cap` rows of each class from the donors that `draw` does not touch."""
    rest = _rows_without(design, design.units[draw.rows])
    return replace(draw, held_out=thin(design, rest, cap, rng))


def split(
    design: Design, share: float, rng: np.random.Generator, *, both_complete: bool = False
) -> tuple[Ints, Ints]:
    """Split the rows by donor, about `share` of each stratum to the first part.

    The first part has every class. So has the second if each donor has one class, or if asked.
    """

    def take(own: Ints) -> Ints:
        if len(own) == 1:
            return own[: int(rng.random() < share)]
        return rng.permutation(own)[: np.clip(round(share * len(own)), 1, len(own) - 1)]

    first = _covering(design, _strata(design), take, both_complete)
    return _rows_of(design, first), _rows_without(design, first)


def shuffled(design: Design, rng: np.random.Generator) -> Design:
    """Permute the labels among donors that have one class, and within those that have more."""
    donors = design.donors
    if donors is None:
        return replace(design, classes=rng.permutation(design.classes))
    classes = design.classes.copy()
    within = np.lexsort((rng.random(len(classes)), donors))
    classes[np.argsort(donors, kind="stable")] = design.classes[within]
    pure, label = design.presence.sum(axis=1) == 1, design.presence.argmax(axis=1)
    label[pure] = rng.permutation(label[pure])
    return replace(design, classes=np.where(pure[donors], label[donors], classes))


def _strata(design: Design) -> list[Ints]:
    """Group the donors by their rarest class."""
    if design.donors is None:
        return grouped(design.classes)
    return grouped(np.where(design.presence, design.donor_counts, np.inf).argmin(axis=1))


def _deal(strata: list[Ints], cap: int, rng: np.random.Generator) -> Ints:
    """Deal a round of samples in which the rows of a class are all used equally often.

    This balanced bootstrap (Davison, Hinkley and Schechtman, 1986) spares the ensemble the luck
    of the draw. Rounds have a fixed length, so a smaller ensemble is part of a larger.
    """
    decks = (np.resize(rng.permutation(own), _DEAL * min(len(own), cap)) for own in strata)
    return np.hstack([rng.permutation(deck).reshape(_DEAL, -1) for deck in decks])


def _covering(
    design: Design, strata: list[Ints], take: Callable[[Ints], Ints], leaving_some: bool = False
) -> Ints:
    """Take donors from each stratum, until they have every class between them."""
    for _ in range(_ATTEMPTS):
        donors = np.concatenate([take(own) for own in strata])
        if design.donors is None:
            return donors
        taken = design.presence[donors].sum(axis=0)
        if taken.all() and not (leaving_some and (taken == design.donor_counts).any()):
            return donors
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
