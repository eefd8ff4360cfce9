"""What a refinement is asked, and what it answers."""

from dataclasses import dataclass, replace

import numpy as np

from genesieve._core.types import Bools, Floats, Ints

ONE_GENE = "it has a single gene"


@dataclass(frozen=True, eq=False)
class Task:
    """The lists to refine, and the settings."""

    names: list[str]
    priors: Bools
    """Genes x cell types: whether the gene is on the type's prior list."""
    candidates: Bools
    """Genes x cell types: whether the gene may be added to the type's list."""
    penalty: float | None
    """`None` for our own method."""
    prior_weight: float
    exclusive: bool
    tol: float

    def select(self, genes: Ints) -> "Task":
        """Keep some genes."""
        return replace(self, priors=self.priors[genes], candidates=self.candidates[genes])


@dataclass(frozen=True, eq=False)
class MarkerLists:
    """The refined lists, and the evidence for them. Arrays are genes x cell types, or by type."""

    loadings: Floats
    """Positive for the genes on the list."""
    specificity: Floats
    """Higher for a gene that follows this type more, and the other types less."""
    certainty: Floats
    """For a gene on the list, an estimate of the share of bootstraps that would choose it."""
    penalty: Floats
    objective: Floats
    bound: Floats
    notes: list[str]
    """Why the list was not refined; empty if it was."""

    @property
    def chosen(self) -> Bools:
        """Whether the gene is on the list."""
        return self.loadings > 0

    @property
    def refined(self) -> Bools:
        """Whether the data chose the list."""
        return np.array([not note for note in self.notes])

    def spread(self, genes: Ints, n_genes: int) -> "MarkerLists":
        """Make the rows those of `genes`, among `n_genes`."""
        loadings, specificity, certainty = np.zeros((3, n_genes, len(self.notes)))
        specificity[:] = np.nan
        loadings[genes], specificity[genes] = self.loadings, self.specificity
        certainty[genes] = self.certainty
        return replace(self, loadings=loadings, specificity=specificity, certainty=certainty)


def best_first(values: Floats) -> Ints:
    """Order by falling value. Values that differ only by rounding go by position."""
    return np.argsort(-values.round(9), kind="stable")
