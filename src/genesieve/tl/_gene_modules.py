"""Gene modules from a stored sparse PCA."""

import numpy as np
import pandas as pd
from anndata import AnnData

from genesieve import _anndata, _arguments
from genesieve._core import parallel
from genesieve._core.matrix import project
from genesieve._core.modules.clustering import find_modules
from genesieve._core.types import Bools, Floats
from genesieve._messages import listing, warn

_SAME_PROGRAMME = 0.9


def gene_modules(
    adata: AnnData,
    n_modules: int | None = None,
    *,
    key: str = "sparse_pca",
    key_added: str = "gene_modules",
    n_jobs: int | None = None,
    progress: bool | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Cluster the genes that sparse PCA selected by their loadings, and score each module.

    Reads the layer and the gene names that :func:`~genesieve.tl.sparse_pca` used. A gene that
    moves against the others belongs to their module, with a negative weight.

    Parameters
    ----------
    adata
        Holds the result of :func:`~genesieve.tl.sparse_pca`.
    n_modules
        How many modules to form, by Ward's method. By default each gene joins the component on
        which it loads most.
    key
        Name under which the sparse PCA is stored.
    key_added
        Name under which results are stored.
    n_jobs
        Number of threads; `None` uses every core.
    progress
        Show a progress bar; `None` shows one on a terminal or in a notebook.
    copy
        Return a modified copy and leave `adata` as it is.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets:

    `.var[key_added]`
        The module of each gene (`M1`, `M2`, ...); missing where unassigned.
    `.obsm["X_{key_added}"]`
        Samples by modules: the weighted mean of the genes' z-scores, which are relative to the
        samples that the sparse PCA was fitted on.
    `.uns[key_added]`
        The table of `genes` and the `params`.
    """
    slots = _anndata.Slots(adata, key_added, "gene_modules", copy)
    if n_modules is not None:
        n_modules = _arguments.integer("n_modules", n_modules, at_least=1)
    settings = _anndata.read_result(adata, key, "sparse_pca", all_genes=True)["params"]
    source = {"layer": settings["layer"], "gene_symbols": settings["gene_symbols"]}
    loadings, fitted = np.asarray(adata.varm[key]), fitted_samples(adata, key)
    if fitted.sum() < 2:
        raise ValueError(
            f"The samples that {key!r} was fitted on are no longer in adata. "
            "Run gs.tl.gene_modules before subsetting."
        )

    with parallel.session(n_jobs, progress):
        data = _anndata.read_values(
            adata,
            _anndata.read_design(adata, rows=fitted),
            mask_var=loadings.any(axis=1),
            check_counts=False,
            **source,
        )
        columns, scores = data.matrix.columns, np.asarray(adata.obsm[f"X_{key}"], dtype=float)
        modules = find_modules(loadings[columns], scores[fitted], n_modules)
        weights = np.zeros((len(columns), len(modules)))
        for k, module in enumerate(modules):
            weights[module.genes, k] = module.weights / np.abs(module.weights).sum()
        every_sample = _anndata.read_matrix(adata, source["layer"]).select(columns=columns)
        sd = np.sqrt(data.moments.variance)
        module_scores = project(every_sample, data.moments.mean, weights / sd[:, None])

    names = [f"M{k + 1}" for k in range(len(modules))]
    if n_modules is None:
        _warn_of_slices(module_scores[fitted], names)
    genes = pd.concat(
        pd.DataFrame({"module": name, "gene": data.result_names(m.genes), "weight": m.weights})
        for name, m in zip(names, modules, strict=True)
    )
    codes = data.per_gene(np.abs(weights).argmax(axis=1), -1)
    return slots.write(
        params={"n_modules": n_modules, "key": key, **source},
        uns={"genes": genes.reset_index(drop=True)},
        var={key_added: pd.Categorical.from_codes(codes, names)},
        obsm={f"X_{key_added}": module_scores},
        derived_from=key,
    )


def _warn_of_slices(scores: Floats, names: list[str]) -> None:
    """Warn if one programme has taken most of the components."""
    alike = np.abs(np.atleast_2d(np.corrcoef(scores.T))) > _SAME_PROGRAMME
    slices = np.array(names)[alike[alike.sum(axis=1).argmax()]]
    if len(slices) > max(2, len(names) / 2):
        warn(
            f"Modules {listing(slices)} are slices of one dominant programme: their scores "
            f"correlate above {_SAME_PROGRAMME}. To see other programmes, run gs.tl.sparse_pca "
            "again with a mask_var that leaves out the genes that follow this one."
        )


def fitted_samples(adata: AnnData, key: str) -> Bools:
    """Mark the samples that the sparse PCA stored under `key` was fitted on."""
    return np.array(adata.obs.get(f"{key}_fitted", np.ones(adata.n_obs)), dtype=bool)
