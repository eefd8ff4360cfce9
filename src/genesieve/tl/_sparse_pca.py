"""Convex sparse PCA on an AnnData."""

from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from genesieve import _arguments
from genesieve._anndata import Slots, read_design, read_mask, read_matrix, read_values
from genesieve._core import parallel
from genesieve._core.fantope.fit import fit
from genesieve._core.fantope.settings import Settings, at_floor
from genesieve._core.matrix import project
from genesieve._core.matrix.streamed_gram import gram_of
from genesieve._core.types import Seed
from genesieve._messages import listing, log


def sparse_pca(
    adata: AnnData,
    n_comps: int = 5,
    *,
    penalty: float | Literal["auto"] = "auto",
    n_genes: int | None = None,
    scale: bool = True,
    tol: float = 1e-3,
    solver: Literal["auto", "proximal", "subgradient", "admm"] = "auto",
    max_iter: int | None = None,
    min_cells: int | None = None,
    mask_obs: str | ArrayLike | None = None,
    layer: str | None = None,
    mask_var: str | ArrayLike | None = None,
    gene_symbols: str | None = None,
    check_counts: bool = True,
    key_added: str = "sparse_pca",
    rng: Seed = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find principal components that each use few genes, with a proof of optimality.

    Maximises ``tr(SX) - penalty * sum|X_ij|`` over ``0 <= X <= I, tr X = n_comps``, where S is the
    genes' correlation matrix. Expects log-normalised expression; there is no need to choose highly
    variable genes first.

    Parameters
    ----------
    adata
        Samples by genes: dense, sparse, backed or Dask.
    n_comps
        Number of components.
    penalty
        Larger values keep fewer genes. It is in the units of S, so between 0 and 1 for
        correlations; 0 gives ordinary PCA. ``"auto"`` lowers it until there are about 50 genes
        for each component, or until only noise is left to add.
    n_genes
        Choose the penalty that gives about this many genes in all.
    scale
        If false, S is the covariance matrix, so that genes count by their variance.
    tol
        The relative gap between objective and bound at which to stop.
    solver
        ``"auto"`` is the fastest. The others are the published methods, for comparison.
    max_iter
        The most iterations in all, those spent on choosing the penalty included. Default: 5,000.
    min_cells
        Search only genes that are detected (above their lowest value) in at least this many
        samples, as rarer ones are correlated by coincidence. The default is 10 (5% of the samples
        if that is fewer) when the penalty is chosen for you and `scale` is true, and otherwise 0.
    mask_obs
        Fit on these samples only, and score all: a boolean array or the name of an `obs` column.
    layer
        Layer to read instead of `adata.X`.
    mask_var
        Genes to use: a boolean array or the name of a `var` column.
    gene_symbols
        Column of `adata.var` with the names to report.
    check_counts
        Refuse values that look like raw counts.
    key_added
        Name under which results are stored.
    rng
        Seed or generator for the random starts of the eigenvalue solver.
    n_jobs
        Number of threads; by default one for each core.
    progress
        Show progress bars; by default on a terminal or in a notebook.
    copy
        Return a modified copy and leave `adata` as it is.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets:

    `.obsm["X_{key_added}"]`
        Scores of all samples.
    `.varm[key_added]`
        Unit-length loadings, exactly zero off the selected genes.
    `.varm["{key_added}_factor"]`
        F, where ``X = F @ F.T`` is the feasible solution of the convex program.
    `.obs["{key_added}_fitted"]`
        With `mask_obs`, the samples that were fitted.
    `.uns[key_added]`
        `penalty`; `objective`, at that X; `bound`, which no feasible X exceeds; `gap`;
        `converged`; `n_iter`; `n_searched`, the genes that the bound covers; `variance` and
        `variance_ratio`, in which shared variance counts once; the tables `path` and `history`;
        and `params`.
    """
    slots = Slots(adata, key_added, "sparse_pca", copy)
    options: dict[str, Any] = {
        "penalty": penalty,
        "n_genes": n_genes,
        "scale": scale,
        "tol": tol,
        "solver": solver,
        "max_iter": max_iter,
        "min_cells": min_cells,
    }
    settings = Settings.checked(_arguments.integer("n_comps", n_comps, at_least=1), **options)
    fitted, generator = read_mask(adata, "obs", mask_obs), np.random.default_rng(rng)

    with parallel.session(n_jobs, progress):
        data = read_values(
            adata,
            read_design(adata, rows=fitted),
            layer=layer,
            mask_var=mask_var,
            gene_symbols=gene_symbols,
            check_counts=check_counts,
        )
        matrix, moments = data.matrix, data.moments
        searched = settings.searchable(moments, partial(at_floor, matrix, moments))
        gram = gram_of(matrix.select(columns=searched), moments.select(searched), settings.scale)
        result = fit(gram, searched, settings, generator)
        names = data.result_names(np.flatnonzero(result.loadings.any(axis=1)))

        spread, total = settings.scaling(moments)
        everyone = read_matrix(adata, layer).select(columns=matrix.columns)
        with np.errstate(invalid="ignore"):
            scores = project(everyone, moments.mean, result.loadings / spread[:, None])
    if (broken := ~np.isfinite(scores).all(axis=1)).any():
        raise ValueError(
            f"Samples outside mask_obs have NaN or infinite values in the selected genes, so they "
            f"cannot be scored: {listing(adata.obs_names[broken])}. Impute them or drop them."
        )

    log(f"sparse_pca: {len(names):,} of {searched.sum():,} genes, penalty {result.penalty:.3g}")
    result.warn_if_doubtful(settings.tol)
    return slots.write(
        params={
            "n_comps": n_comps,
            **options,
            "mask_obs": mask_obs,
            "layer": layer,
            "mask_var": mask_var,
            "gene_symbols": gene_symbols,
            "rng": rng,
        },
        obs={} if mask_obs is None else {f"{key_added}_fitted": fitted},
        obsm={f"X_{key_added}": scores},
        varm={
            key_added: data.per_gene(result.loadings, 0.0),
            f"{key_added}_factor": data.per_gene(result.factor, 0.0),
        },
        uns={
            "penalty": result.penalty,
            "objective": result.objective,
            "bound": result.bound,
            "gap": result.gap,
            "converged": result.gap <= settings.tol,
            "n_iter": result.n_iter,
            "n_searched": int(searched.sum()),
            "variance": result.variance,
            "variance_ratio": result.variance / total,
            "path": pd.DataFrame(result.path).assign(
                variance_ratio=result.path["variance"] / total
            ),
            "history": pd.DataFrame(result.history),
        },
    )
