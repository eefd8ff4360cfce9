"""The tables and warnings that account for a refinement."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

from genesieve._anndata import Expression
from genesieve._core.markerpen import MIN_SAMPLES, Correlations, MarkerList, Task
from genesieve._core.markerpen.task import best_first
from genesieve._core.types import Floats
from genesieve._gene_names import MISSING
from genesieve._messages import ConvergenceWarning, listing, warn
from genesieve.tl._marker_input import GeneList

# Among this many genes or more, a mean correlation this high comes from something that all share.
_MANY_GENES, _SHARED_BY_ALL = 200, 0.3


def genes_table(
    expression: Expression,
    priors: Mapping[str, GeneList],
    lists: Mapping[str, MarkerList],
    frequencies: Mapping[str, Floats] | None,
) -> pd.DataFrame:
    """Give a row to each marker, most specific first, and then to each prior gene left out."""
    rows = []
    for name, prior in priors.items():
        spelling = dict(zip(prior.positions.tolist(), prior.given, strict=True))
        spelling.pop(MISSING, None)
        if found := lists.get(name):
            positions = expression.matrix.columns[found.genes]
            as_given = np.argsort(pd.Index(list(spelling)).get_indexer(positions))
            for at in as_given if found.note else best_first(found.specificity):
                j = positions[at]
                given = spelling.pop(j, "")
                status = "kept" if given else "added"
                rows.append((name, j, found.loadings[at], status, found.specificity[at], given))
        rows += [(name, j, 0.0, "dropped", np.nan, given) for j, given in spelling.items()]
        absent = np.array(prior.given, dtype=object)[prior.positions == MISSING]
        rows += [(name, MISSING, np.nan, "not measured", np.nan, given) for given in absent]

    columns = ["cell_type", "gene", "loading", "status", "specificity", "prior_name"]
    table = pd.DataFrame(rows, columns=columns)
    positions = table["gene"].to_numpy()
    measured = positions != MISSING
    table["gene"] = np.where(measured, expression.all_names[positions], table["prior_name"])
    if frequencies is not None:
        spread = {name: expression.per_gene(share, 0.0) for name, share in frequencies.items()}
        table["frequency"] = [
            spread[name][j] if name in spread and j != MISSING else np.nan
            for name, j in zip(table["cell_type"], positions, strict=True)
        ]
    return table.astype(dict.fromkeys(["cell_type", "gene", "status", "prior_name"], object))


def fits_table(lists: Mapping[str, MarkerList], tol: float) -> pd.DataFrame:
    """Give a row to each cell type that was not skipped."""
    rows = [
        (
            name,
            fit.penalty,
            fit.objective,
            fit.bound,
            fit.gap,
            fit.gap <= tol,
            not fit.note,
            fit.note,
        )
        for name, fit in lists.items()
    ]
    columns = ["cell_type", "penalty", "objective", "bound", "gap", "converged", "refined", "note"]
    return pd.DataFrame(rows, columns=columns).astype({"cell_type": object, "note": object})


def warn_of_data(correlations: Correlations, task: Task) -> None:
    """Warn where the published program, which takes the values as they are, would be misled."""
    if task.penalty is None:
        return
    if correlations.n_independent < MIN_SAMPLES:
        warn(
            f"With only {correlations.n_independent} independent samples, many genes correlate by "
            f"chance, so these lists are unreliable. At least {MIN_SAMPLES} are needed."
        )
    mean = correlations.times(np.ones((correlations.size, 1))).mean() / correlations.size
    if correlations.size >= _MANY_GENES and mean > _SHARED_BY_ALL:
        warn(
            f"Nearly all genes rise and fall together (mean correlation {mean:.2f}), as they do "
            "when library size differs between samples, so these lists are unreliable. Normalise "
            "the values, name the cause in covariates, or use penalty='auto'."
        )


def warn_of_lists(lists: Mapping[str, MarkerList], task: Task) -> None:
    """Name the lists that were not refined, not proved optimal, or that lost their prior."""
    by_note = defaultdict(list)
    for name, fit in lists.items():
        by_note[fit.note].append(name)
    refined = by_note.pop("", [])
    if by_note:
        outcome = "The prior is kept as given" if task.penalty is None else "There is no list"
        causes = "; ".join(f"for {listing(names, 20)}: {note}" for note, names in by_note.items())
        warn(f"{outcome} {causes}.")
    if unproved := [name for name in refined if lists[name].gap > task.tol]:
        warn(
            f"The lists of {listing(unproved, 20)} could not be proved optimal: the gap is up to "
            f"{max(lists[name].gap for name in unproved):.2g}. Raise tol, or pass candidates.",
            category=ConvergenceWarning,
        )
    in_prior = dict(zip(task.names, task.priors.T, strict=True))
    if lost := [name for name in refined if in_prior[name][lists[name].genes].sum() < 2]:
        warn(
            f"The lists of {listing(lost, 20)} keep fewer than 2 genes of their priors, and may "
            "not mark those cell types. Try another penalty, or penalty='auto'."
        )
