"""The design of a study: the outcome, donor, batch and covariates of each row."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse

from genesieve._core import memory
from genesieve._core.types import Bools, Floats, Ints
from genesieve._messages import arg

Outcome: TypeAlias = Literal["none", "classes", "number", "survival"]

_NEGLIGIBLE = 1e-9  # as a share of a variance


@dataclass(frozen=True, eq=False)
class Design:
    """Classes, donors and batches are codes from 0, without gaps."""

    classes: Ints
    """All 0 unless the outcome is classes."""
    donors: Ints | None = None
    """`None` if the rows are independent: each is then a donor of its own."""
    batches: Ints | None = None
    covariates: Floats | None = None
    """Rows x numbers. A categorical covariate has a column of 0 and 1 for each level."""
    values: Floats | None = None
    """A continuous outcome or, with `events`, the survival time."""
    events: Bools | None = None
    """False where the time is censored."""

    @classmethod
    def plain(cls, n_rows: int) -> "Design":
        """Describe independent rows of which nothing is known."""
        return cls(np.zeros(n_rows, dtype=np.intp))

    def __len__(self) -> int:
        return len(self.classes)

    @property
    def outcome(self) -> Outcome:
        """What kind of outcome the rows have."""
        if self.values is not None:
            return "number" if self.events is None else "survival"
        return "classes" if self.n_classes > 1 else "none"

    @cached_property
    def counts(self) -> Ints:
        """Rows in each class."""
        return np.bincount(self.classes)

    @property
    def n_classes(self) -> int:
        """How many classes there are."""
        return len(self.counts)

    @cached_property
    def units(self) -> Ints:
        """The donor of each row, where independent rows count as donors."""
        return np.arange(len(self)) if self.donors is None else self.donors

    @property
    def n_donors(self) -> int:
        """How many donors there are."""
        return int(self.units.max()) + 1

    @cached_property
    def presence(self) -> Bools:
        """Donors x classes: whether the donor has a row of the class."""
        present = np.zeros((self.n_donors, self.n_classes), dtype=bool)
        present[self.units, self.classes] = True
        return present

    @cached_property
    def donor_counts(self) -> Ints:
        """Donors that have each class."""
        return self.counts if self.donors is None else self.presence.sum(axis=0)

    @property
    def n_batches(self) -> int:
        """How many batches there are; 1 if none were declared."""
        return 1 if self.batches is None else int(self.batches.max()) + 1

    @property
    def has_nuisance(self) -> bool:
        """Whether there is anything to adjust for."""
        return self.n_batches > 1 or self.covariates is not None

    def select(self, rows: Ints | Bools) -> "Design":
        """Keep some rows, among which every class must occur. Donors and batches get new codes."""
        parts = {field.name: getattr(self, field.name) for field in fields(Design)}
        kept = {name: part[rows] for name, part in parts.items() if part is not None}
        for name in kept.keys() & {"donors", "batches"}:
            kept[name] = recoded(kept[name])
        return Design(**kept)

    @cached_property
    def response(self) -> Floats:
        """The outcome as one centred number that rises with the value or the risk.

        For survival it is the martingale residual of a model without genes. Its inner product with
        a gene is the score of Cox's partial likelihood. Each batch has its own baseline hazard.
        """
        if self.values is None:
            return self.classes - self.classes.mean()
        if self.events is None:
            return self.values - self.values.mean()
        residuals = np.empty(len(self))
        for rows in [np.arange(len(self))] if self.batches is None else grouped(self.batches):
            _, at, leaving = np.unique(self.values[rows], return_inverse=True, return_counts=True)
            hazard = np.bincount(at, self.events[rows]) / np.cumsum(leaving[::-1])[::-1]
            residuals[rows] = self.events[rows] - np.cumsum(hazard)[at]
        return residuals

    def within_outcome(self, columns: Floats) -> Floats:
        """Return what is left of `columns` after regression on the outcome and a constant."""
        left = columns - group_means(columns, self.classes)[self.classes]
        if self.values is not None and self.response.any():
            left -= np.outer(self.response, self.response @ left / (self.response @ self.response))
        return left

    def nuisance(self) -> Floats:
        """Return the batches and covariates as centred columns of length 1, which may repeat."""
        numbers = np.empty((len(self), 0)) if self.covariates is None else self.covariates
        columns = (
            numbers if self.batches is None else np.hstack([indicators(self.batches), numbers])
        )
        columns = columns[:, np.ptp(columns, axis=0) > 0]
        columns -= columns.mean(axis=0)
        return columns / np.linalg.norm(columns, axis=0)

    def residuals(self, columns: Floats) -> Floats:
        """Return `columns` less their regression on batches, covariates and a constant."""
        basis, centred = orthonormalised(self.nuisance()), columns - columns.mean(axis=0)
        return centred - basis @ (basis.T @ centred)

    @cached_property
    def basis(self) -> Floats:
        """Centred combinations Z of the batches and covariates, orthonormal within the outcome.

        With W for ``within_outcome(Z)``, ``W.T @ X`` is the effect of Z in a regression of X on
        both Z and the outcome. Directions that cannot be told from the outcome are left out.
        """
        columns = self.nuisance()
        return columns @ _whitening(self.within_outcome(columns))

    @cached_property
    def confounded(self) -> bool:
        """Whether the batches and covariates explain the outcome, or some class, entirely."""
        if self.outcome == "none" or not self.has_nuisance:
            return False
        return _whitening(self.nuisance()).shape[1] > self.basis.shape[1]


def recoded(codes: Ints | Floats) -> Ints:
    """Renumber codes from 0, without gaps and in the same order."""
    return np.unique(codes, return_inverse=True)[1]


def grouped(codes: Ints) -> list[Ints]:
    """List the positions of each code that occurs."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)


def group_means(columns: Floats, codes: Ints) -> Floats:
    """Average the rows of `columns` that share a code; 0 for a code that does not occur."""
    shares = 1 / np.bincount(codes)[codes]
    return sparse.csc_array((shares, codes, np.arange(len(codes) + 1))) @ columns


def indicators(codes: Ints) -> Floats:
    """Give each code a column of 0 and 1."""
    levels = int(codes.max()) + 1
    job = f"Adjusting {len(codes):,} samples for {levels:,} levels"
    remedy = f"Merge levels, or name donors with {arg('sample_key')} instead."
    memory.require(32 * len(codes) * levels, job, remedy)
    return (codes[:, None] == np.arange(levels)).astype(np.float64)


def orthonormalised(columns: Floats) -> Floats:
    """Return an orthonormal basis of `columns`, whose lengths must be of order 1 or negligible."""
    return columns @ _whitening(columns)


def _whitening(columns: Floats) -> Floats:
    values, vectors = np.linalg.eigh(columns.T @ columns)
    kept = values > _NEGLIGIBLE
    return vectors[:, kept] / np.sqrt(values[kept])
