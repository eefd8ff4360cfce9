"""Refine marker lists on the user's own data."""

from collections.abc import Iterable, Mapping

import numpy as np
from anndata import AnnData
from numpy.typing import ArrayLike

from genesieve import _anndata, _arguments
from genesieve._core import markerpen as core
from genesieve._core import parallel
from genesieve._core.types import Bools, Ints, Seed
from genesieve._messages import listing, log
from genesieve.tl import _marker_input, _marker_report
from genesieve.tl._marker_input import Candidates, Markers

_FEWEST_SAMPLES = 3


def markerpen(
    adata: AnnData,
    markers: Markers,
    *,
    penalty: float | str = "auto",
    prior_weight: float = 1.5,
    candidates: Candidates = None,
    exclusive: bool = True,
    covariates: str | Iterable[str] | None = None,
    n_bootstraps: int = 0,
    tol: float = 1e-3,
    layer: str | None = None,
    mask_var: str | ArrayLike | None = None,
    gene_symbols: str | None = None,
    check_counts: bool = True,
    key_added: str = "markerpen",
    rng: Seed = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Refine marker lists: drop genes that do not follow their cell type, and add those that do.

    The markers of a cell type rise and fall together as its share of the samples changes. That
    is all the evidence used: no labels or known fractions are needed. Expects normalised values,
    best on a log scale.

    Parameters
    ----------
    adata
        Samples by genes.
    markers
        A dict from cell type to prior genes, or a path for :func:`~genesieve.read_markers`.
        Names match across letter case, stray spaces and Ensembl versions. A type with fewer than
        two measured genes is skipped, with a warning.
    penalty
        ``"auto"`` refines all the types at once and needs no tuning. Where the data cannot support
        a refinement it keeps the prior, with a warning. A number between 0 and 1 solves the
        published program for each type in turn; a larger one gives shorter lists.
    prior_weight
        How much harder it is for a gene to be added than to be kept; at least 1.
    candidates
        The genes that may be added: one list, or a dict with a list for each cell type. By default,
        and for a type without a list, any gene.
    exclusive
        Put no gene on two refined lists. With a number for `penalty`, the earlier type gets it.
    covariates
        Columns of `adata.obs` to regress out first, numeric or categorical. Samples with a missing
        value are left out.
    n_bootstraps
        Repeat the refinement on this many resamples, to give each gene a selection frequency.
    tol
        The largest relative gap between objective and bound that counts as converged.
    layer
        Layer to read instead of `adata.X`.
    mask_var
        The genes to use: a boolean array or the name of such a column of `adata.var`.
    gene_symbols
        Column of `adata.var` that names the genes in the result. The lists may use these names or
        `adata.var_names`.
    check_counts
        Refuse values that look like raw counts.
    key_added
        Name under which the result is stored.
    rng
        Seed or generator for the bootstraps.
    n_jobs
        Number of threads; `None` uses every core.
    progress
        Show progress bars; `None` does so on a terminal or in a notebook.
    copy
        Return a modified copy and leave `adata` as it is.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets:

    `.uns[key_added]["genes"]`
        The table that :func:`~genesieve.get.markers_df` returns.
    `.uns[key_added]["fits"]`
        For each `cell_type`: `penalty`, `objective`, `bound`, `gap`, `converged`, whether the list
        was `refined` and, if not, a `note` that says why.
    `.uns[key_added]["params"]`
        The settings of this run.
    """
    slots = _anndata.Slots(adata, key_added, "markerpen", copy)
    strength = _arguments.number_or_auto("penalty", penalty, at_least=0)
    prior_weight = _arguments.number("prior_weight", prior_weight, at_least=1)
    n_bootstraps = _arguments.integer("n_bootstraps", n_bootstraps, at_least=0)
    tol = _arguments.number("tol", tol, above=0)
    generator = np.random.default_rng(rng)
    priors = _marker_input.read_lists(adata, markers, gene_symbols, core.FEWEST_GENES)
    allowed = _marker_input.read_candidates(adata, candidates, list(priors), gene_symbols)
    columns = (
        [covariates]
        if isinstance(covariates, str)
        else list(() if covariates is None else covariates)
    )
    design, rows = _marker_input.read_covariates(adata, columns)

    with parallel.session(n_jobs, progress):
        expression = _anndata.read_values(
            adata,
            _anndata.read_design(adata, rows=rows),
            layer=layer,
            mask_var=mask_var,
            gene_symbols=gene_symbols,
            check_counts=check_counts,
        )
        samples = core.Samples(expression.matrix, expression.moments, design)
        correlations = core.Correlations(samples)
        _require_samples(correlations.n_independent, columns)
        usable = expression.per_gene(correlations.varies, False)
        names = _marker_input.usable_types(priors, usable, core.FEWEST_GENES)
        task = core.Task(
            names,
            _membership(expression, names, {name: priors[name].measured for name in names}),
            _membership(expression, names, allowed),
            strength,
            prior_weight,
            bool(exclusive),
            tol,
        )
        log(f"Refining {len(names)} marker lists among {usable.sum():,} genes")
        _marker_report.warn_of_data(correlations, task)
        lists = dict(zip(names, core.refine(correlations, task), strict=True))
        expression.result_names(np.concatenate([found.genes for found in lists.values()]))
        frequencies = None
        if n_bootstraps:
            shares = core.bootstrap(samples, task, n_bootstraps, generator)
            frequencies = dict(zip(names, shares.T, strict=True))

    _marker_report.warn_of_lists(lists, task)
    return slots.write(
        uns={
            "genes": _marker_report.genes_table(expression, priors, lists, frequencies),
            "fits": _marker_report.fits_table(lists, tol),
        },
        params={
            "penalty": penalty,
            "prior_weight": prior_weight,
            "exclusive": bool(exclusive),
            "covariates": columns or None,
            "n_bootstraps": n_bootstraps,
            "tol": tol,
            "layer": layer,
            "mask_var": mask_var if isinstance(mask_var, str) else None,
            "gene_symbols": gene_symbols,
            "rng": rng,
        },
    )


def _require_samples(n_independent: int, covariates: list[str]) -> None:
    if n_independent < _FEWEST_SAMPLES:
        cause = f"covariates {listing(covariates)} leave" if covariates else "the data have"
        raise ValueError(
            f"Correlations need at least {_FEWEST_SAMPLES} independent samples, but {cause} "
            f"{n_independent}. Add samples, or drop a covariate with many levels."
        )


def _membership(
    expression: _anndata.Expression, names: list[str], positions: Mapping[str, Ints]
) -> Bools:
    """Mark usable genes x cell types. A type without `positions` has every gene."""
    member = np.zeros((len(expression.all_names), len(names)), dtype=bool)
    for t, name in enumerate(names):
        member[positions.get(name, slice(None)), t] = True
    return member[expression.matrix.columns]
