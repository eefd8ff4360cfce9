"""Convex sparse PCA on an AnnData."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from genesieve._anndata import ColumnKey, Covariates, Slots, read_design, read_mask, read_values
from genesieve._anndata.components import score_everyone
from genesieve._core import parallel
from genesieve._core.fantope.options import SpcaOptions
from genesieve._core.fantope.search import search_components
from genesieve._core.types import Seed
from genesieve._docs import shared_arguments
from genesieve._messages import listing, log, warn


@shared_arguments
def sparse_pca(
    adata: AnnData,
    n_comps: int | Literal["auto"] = "auto",
    *,
    penalty: float | Literal["auto"] = "auto",
    n_genes: int | None = None,
    scale: bool = True,
    tol: float = 1e-3,
    solver: Literal["auto", "proximal", "subgradient", "admm"] = "auto",
    max_iter: int | None = None,
    min_cells: int | None = None,
    sample_key: ColumnKey = None,
    batch_key: ColumnKey = None,
    covariates: Covariates = None,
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
    """Find the programmes of co-expressed genes, as principal components that each use few genes.

    Maximises ``tr(SX) - penalty * sum|X_ij|`` over ``0 <= X <= I, tr X = d``, where S is the genes'
    correlation matrix. By default it solves with d = 1, removes what that component explains, and
    repeats until only noise is left. Each step is proved optimal over all genes; the sequence of
    steps is greedy. Expects log-normalised expression, of all genes or of the variable ones.

    Unless `penalty` is a number, samples so extreme that they would make a component by themselves
    are named, and they or that component are left out.

    Parameters
    ----------
    adata
        Samples by genes: dense, sparse, backed or Dask.
    n_comps
        ``"auto"`` gives one component for each distinct programme, and none on noise. A number is
        the d of one joint program, whose components may all be slices of the largest programme.
        With a numeric `penalty` or with `n_genes`, ``"auto"`` means a joint program of five.
    penalty
        Larger values keep fewer genes. It is in the units of S, so between 0 and 1 for
        correlations; 0 gives ordinary PCA. For a joint program, ``"auto"`` lowers it until there
        are about 50 genes for each component, or until only noise is left to add.
    n_genes
        Choose the penalty that gives about this many genes in all.
    scale
        If false, S is the covariance matrix, so that genes count by their variance.
    tol
        The relative gap between objective and bound at which to stop.
    solver
        ``"auto"`` is the fastest. The others are the published methods, for comparison.
    max_iter
        The most iterations for each program, those spent on choosing its penalty included.
        Default: 5,000.
    min_cells
        Search only genes that are detected (above their lowest value) in at least this many
        samples, as rarer ones are correlated by coincidence. The default is 10 (5% of the samples
        if that is fewer) when the penalty is chosen for you and `scale` is true, and otherwise 0.
        With 0, genes whose variance lies largely in one sample are searched too.
    sample_key
        Column of `adata.obs` with the donors. As far as a donor's rows resemble each other, they
        count as one when programmes are told from chance.
    batch_key
        Column of `adata.obs` with the cohort, site or technology, whose effect is removed from
        every gene and from the scores.
    covariates
        Columns of `adata.obs` to adjust for likewise, numeric or categorical.
    mask_obs
        Fit on these samples only, and score all: a boolean array or the name of an `obs` column.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets:

    `.obsm["X_{key_added}"]`
        Scores of all samples. Those of outlying ones are held to the range of the others.
    `.varm[key_added]`
        Unit-length loadings, exactly zero off the selected genes.
    `.varm["{key_added}_factor"]`
        F, where ``X = F @ F.T`` is the feasible solution. A sequence's factors are side by side.
    `.var["{key_added}_searched"]`
        The genes that were searched, which the bound covers.
    `.obs["{key_added}_fitted"]`
        With `mask_obs`, that mask.
    `.uns[key_added]`
        `penalty`; `objective`, at that X; `bound`, which no feasible X exceeds; `gap` and
        `converged`, all for the step with the widest gap; `n_iter`; `n_searched`; `variance` and
        `variance_ratio`, in which shared variance counts once; the `outliers` left out; the tables
        `path` and `history`; and `params`.
    """
    fitted_slot, searched_slot = f"{key_added}_fitted", f"{key_added}_searched"
    slots = Slots(
        adata,
        key_added,
        "sparse_pca",
        copy,
        obs=[] if mask_obs is None else [fitted_slot],
        var=[searched_slot],
        obsm=[f"X_{key_added}"],
        varm=[key_added, f"{key_added}_factor"],
    )
    given: dict[str, Any] = {
        "n_comps": n_comps,
        "penalty": penalty,
        "n_genes": n_genes,
        "scale": scale,
        "tol": tol,
        "solver": solver,
        "max_iter": max_iter,
        "min_cells": min_cells,
    }
    options, fitted = SpcaOptions.checked(given), read_mask(adata, "obs", mask_obs)
    study = read_design(adata, sample_key=sample_key, batch_key=batch_key, covariates=covariates)
    source: dict[str, Any] = {"layer": layer, "gene_symbols": gene_symbols}

    with parallel.session(n_jobs, progress):
        data = read_values(
            adata,
            study.keeping(fitted[study.rows]),
            mask_var=mask_var,
            check_counts=check_counts,
            drop_outliers=options.automatic,
            **source,
        )
        generator = np.random.default_rng(rng)
        found = search_components(data.matrix, data.moments, data.design, options, generator)
        result, total = found.result, found.total_variance
        names = data.result_names(np.flatnonzero(result.loadings.any(axis=1)))
        kept = found.rows & ~found.culprits
        extreme = list(map(str, adata.obs_names[data.matrix.rows[~kept]]))
        design = replace(data.design, outliers=data.design.outliers + extreme).keeping(kept)
        scores = score_everyone(adata, layer, study, found.adjusted, found.model, design.outliers)

    log(f"sparse_pca: {scores.shape[1]} components, {len(names):,} genes")
    if extreme:
        warn(
            f"Outlying samples would make components by themselves: {listing(extreme, 20)}. They "
            "are extreme in some genes, and are left out, or else those components are.",
            "Check that the values are on a log scale, and these samples for contamination.",
        )
    result.warn_if_doubtful(options.tol)
    masks = {"mask_obs": (mask_obs, fitted_slot), "mask_var": (mask_var, searched_slot)}
    by_name = {name: m if isinstance(m, str | None) else slot for name, (m, slot) in masks.items()}
    path = pd.DataFrame(result.path)
    return slots.write(
        design=design,
        params={**given, **source, **by_name, "rng": rng},
        obs={} if mask_obs is None else {fitted_slot: fitted},
        var={searched_slot: data.per_gene(found.searched, False)},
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
            "converged": bool(result.gap <= options.tol) if scores.size else None,
            "n_iter": result.n_iter,
            "n_searched": int(found.searched.sum()),
            "variance": result.variance,
            "variance_ratio": result.variance / total,
            "path": path.assign(variance_ratio=path["variance"] / total),
            "history": pd.DataFrame(result.history),
        },
    )
