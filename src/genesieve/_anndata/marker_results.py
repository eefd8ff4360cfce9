"""The tables, slots and warnings that account for marker lists and their scores."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from genesieve._anndata.expression import Expression
from genesieve._anndata.gene_lists import GeneList
from genesieve._core.fantope import relative_gap
from genesieve._core.markerpen import HIGH_TRUST, LOW_TRUST, MIN_SAMPLES, Findings, Task, best_first
from genesieve._core.matrix import Moments
from genesieve._core.model import ScoreModel
from genesieve._core.types import Bools, Floats
from genesieve._gene_names import MISSING
from genesieve._messages import ConvergenceWarning, InputError, arg, listing, warn

_SHARED_BY_ALL = 0.3  # a mean correlation this high comes from something that all genes share


def score_columns(key: str, names: Iterable[str]) -> list[str]:
    """Name the columns of `obs` under which scanpy finds the scores. None may hold a slash."""
    columns = [f"{key}_{name}".replace("/", "_") for name in names]
    if repeated := [column for column in set(columns) if columns.count(column) > 1]:
        raise InputError(f"Two results would share {listing(repeated)}.", "Rename that cell type.")
    return columns


def score_model(moments: Moments, weights: Floats) -> ScoreModel:
    """Apply `weights` to the z-scores of genes with these `moments`."""
    return ScoreModel(moments.mean, np.sqrt(moments.variance), weights)


def genes_table(
    expression: Expression,
    priors: Mapping[str, GeneList],
    masked: Bools,
    task: Task,
    findings: Findings,
) -> pd.DataFrame:
    """Give a row to each marker, most specific first, and then to each prior gene left out."""
    lists, names = findings.lists, expression.all_names
    row_of = expression.per_gene(np.arange(len(task.priors)), MISSING)
    chosen, parts = lists.chosen, []
    for name, prior in priors.items():
        t = task.names.index(name) if name in task.names else None
        listed = np.zeros(0, dtype=np.intp) if t is None else np.flatnonzero(chosen[:, t])
        if t is not None and lists.notes[t]:
            listed = row_of[prior.measured][np.isin(row_of[prior.measured], listed)]
        elif t is not None:
            listed = listed[best_first(lists.specificity[listed, t])]
        on = expression.matrix.columns[listed].tolist()
        spelling = dict(zip(prior.positions.tolist(), prior.given, strict=True))
        off = prior.measured[~np.isin(prior.measured, on)].tolist()
        absent = [g for g, j in zip(prior.given, prior.positions, strict=True) if j == MISSING]

        for j in on:
            status = "kept" if j in spelling else "added"
            parts.append((name, names[j], status, spelling.get(j, ""), "", row_of[j], t))
        for j in off:
            reason = "outside the mask" if masked[j] else _reason(row_of[j], t, task, findings)
            parts.append((name, names[j], "dropped", spelling[j], reason, row_of[j], t))
        parts += [(name, g, "not measured", g, "not in the data", MISSING, t) for g in absent]

    types, genes, statuses, given, reasons, rows, columns = np.array(parts, dtype=object).T
    rated = (rows != MISSING) & pd.notna(columns)
    at, unrated = (rows[rated].astype(int), columns[rated].astype(int)), statuses == "not measured"

    def numbers(values: Floats, otherwise: float = 0.0) -> Floats:
        column = np.where(unrated, np.nan, otherwise)
        column[rated] = values[at]
        return column

    table = {
        "cell_type": types,
        "gene": genes,
        "loading": numbers(lists.loadings),
        "status": statuses,
        "specificity": numbers(lists.specificity, np.nan),
        "prior_name": given,
        **({} if findings.frequencies is None else {"frequency": numbers(findings.frequencies)}),
        "weight": numbers(findings.weights),
        "reason": reasons,
    }
    return text_frame(table)


def _reason(row: int, t: int | None, task: Task, findings: Findings) -> str:
    """Say why a gene that the data have is not on its prior's list."""
    if row == MISSING:
        return "constant"
    if t is None:
        return "too few of the list's genes are measured"
    lists = findings.lists
    specificity, chosen = lists.specificity[row], (lists.loadings[row] > 0) & lists.refined
    if np.isnan(specificity[t]):
        return "varies in too few samples, or only with the covariates"
    if chosen.any():
        return f"is on the list of {task.names[chosen.argmax()]}"
    if specificity.max() > max(lists.penalty[specificity.argmax()], specificity[t], 0):
        return f"follows {task.names[specificity.argmax()]} more closely"
    return "does not follow the cell type closely enough"


def fits_table(task: Task, findings: Findings) -> pd.DataFrame:
    """Give a row to each cell type that was not skipped."""
    lists, trust = findings.lists, findings.trust
    proved = np.isfinite(lists.objective)
    gap = np.where(proved, [*map(relative_gap, lists.objective, lists.bound)], np.nan)
    levels = np.digitize(trust, [LOW_TRUST, HIGH_TRUST]) * lists.refined
    table = {
        "cell_type": np.array(task.names, dtype=object),
        "penalty": lists.penalty,
        "objective": lists.objective,
        "bound": lists.bound,
        "gap": gap,
        "converged": pd.arrays.BooleanArray(gap <= task.tol, ~proved),
        "refined": lists.refined,
        "note": np.array(lists.notes, dtype=object),
        "trust": trust,
        "trust_level": np.array(["low", "medium", "high"], dtype=object)[levels],
        "closest": np.array([*task.names, ""], dtype=object)[findings.closest],
        "background_weight": findings.background_weights,
    }
    return text_frame(table)


def text_frame(columns: Mapping[str, Any]) -> pd.DataFrame:
    """Keep text as objects, which every version of anndata can write."""
    return pd.DataFrame({name: pd.Series(c, dtype=c.dtype) for name, c in columns.items()})


def warn_of_data(n_independent: float, findings: Findings) -> None:
    """Warn where the published program, which takes the values as they are, would be misled."""
    if n_independent < MIN_SAMPLES:
        warn(
            f"With only {n_independent:.0f} independent samples, many genes correlate by "
            f"chance, so these lists are unreliable. At least {MIN_SAMPLES} are needed."
        )
    if findings.mean_correlation > _SHARED_BY_ALL:
        warn(
            f"Nearly all genes rise and fall together (mean correlation "
            f"{findings.mean_correlation:.2f}), as they do when library size differs between "
            "samples, so these lists are unreliable.",
            f"Normalise the values, or name the cause in {arg('covariates')}.",
            f"Or use {arg('penalty', 'auto')}.",
        )


def warn_of_lists(task: Task, findings: Findings, fits: pd.DataFrame) -> None:
    """Name the lists that were not refined, not proved optimal, or that lost their prior."""
    names, chosen = np.array(task.names, dtype=object), findings.lists.chosen
    for outcome, has_genes in (("The prior is kept as given", True), ("There is no list", False)):
        by_note = defaultdict(list)
        for name, note, any_gene in zip(names, fits["note"], chosen.sum(axis=0) > 0, strict=True):
            if note and any_gene == has_genes:
                by_note[note].append(name)
        if by_note:
            causes = (f"for {listing(types, 20)}: {note}" for note, types in by_note.items())
            warn(f"{outcome} {'; '.join(causes)}.")
    if len(unproved := names[fits["gap"] > task.tol]):
        warn(
            f"The lists of {listing(unproved, 20)} could not be proved optimal: the gap is up to "
            f"{fits['gap'].max():.2g}.",
            f"Raise {arg('tol')}, or pass {arg('candidates')}.",
            category=ConvergenceWarning,
        )
    if len(lost := names[fits["refined"] & ((chosen & task.priors).sum(axis=0) < 2)]):
        warn(
            f"The lists of {listing(lost, 20)} keep fewer than 2 genes of their priors, and may "
            "not mark those cell types.",
            f"Try another {arg('penalty')}, or {arg('penalty', 'auto')}.",
        )
