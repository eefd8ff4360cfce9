"""One small data set, and every tool, table and plot applied to it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import anndata as ad
import numpy as np
import pandas as pd

import genesieve as gs

MARKERS = {
    "NK/T": [*(f"g{j}" for j in range(10)), "g70", "absent"],
    "γδ T": [*(f"g{j}" for j in range(15, 25)), "g71"],
}


def example(seed=0, n_obs=90, n_vars=120):
    """Two modules of 15 genes, the first of which separates the classes. Values are whole numbers.

    Many are zero, and the last gene is constant.
    """
    rng = np.random.default_rng(seed)
    is_case = np.arange(n_obs) % 2
    x = rng.normal(size=(n_obs, n_vars))
    x[:, :15] += 1.2 * (rng.normal(size=n_obs) + 2 * is_case - 1)[:, None]
    x[:, 15:30] += 1.4 * rng.normal(size=(n_obs, 1))
    x[:, -1] = 0.1
    adata = ad.AnnData(np.where(np.abs(x) < 0.3, 0, np.rint(100 * x)).astype(np.float32))
    adata.X[:, -1] = 7
    adata.obs_names = [f"s{i}" for i in range(n_obs)]
    adata.var_names = [f"g{j}" for j in range(n_vars)]
    adata.obs["label"] = pd.Categorical.from_codes(is_case, ["NK/T", "γδ T"])
    return adata


@dataclass(frozen=True)
class Workflow:
    run: Callable
    tables: tuple[str, ...]
    plots: tuple[str, ...]

    def results(self, adata):
        return {name: getattr(gs.get, name)(adata) for name in self.tables}


def _panel(adata, **shared):
    gs.tl.ensemble_rfe(adata, "label", n_genes=min(8, adata.n_vars), n_bootstraps=6, **shared)


def _stability(adata, **shared):
    gs.tl.stability(adata, "label", sizes=(3, 8), n_subsamples=4, **shared)


def _sparse_pca(adata, **shared):
    gs.tl.sparse_pca(adata, 2, **shared)


def _modules(adata, n_jobs=None, **shared):
    gs.tl.sparse_pca(adata, 2, n_jobs=n_jobs, **shared)
    gs.tl.gene_modules(adata, n_jobs=n_jobs)
    gs.tl.compare_modules(adata, "label", n_permutations=99, n_jobs=n_jobs)


def _markers(adata, n_jobs=None, **shared):
    gs.tl.markerpen(adata, MARKERS, n_jobs=n_jobs, **shared)
    gs.tl.abundance(adata, n_jobs=n_jobs)


def _assay(adata, n_jobs=None, **shared):
    gs.tl.design_panel(adata, "label", n_genes=min(8, adata.n_vars), n_jobs=n_jobs, **shared)


def _validation(adata, n_jobs=None, **shared):
    _panel(adata, n_jobs=n_jobs, **shared)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some samples are in the training|The genes are centred")
        gs.tl.validate(adata, adata, "label", n_jobs=n_jobs)


def _programmes(adata, n_jobs=None, **shared):
    gs.tl.sparse_pca(adata, n_jobs=n_jobs, **shared)
    gs.tl.gene_modules(adata, n_jobs=n_jobs)
    gs.tl.enrich_modules(adata, {"NK/T": MARKERS["NK/T"], "γδ T": MARKERS["γδ T"]})
    gs.tl.associate(adata, "label")
    gs.tl.module_preservation(adata, adata, n_permutations=19, n_jobs=n_jobs)


FIRST_RELEASE = {
    "panel": Workflow(_panel, ("panel_df",), ("panel",)),
    "stability": Workflow(
        _stability, ("stability_df", "stability_pairs_df", "stability_genes_df"), ("stability",)
    ),
    "sparse_pca": Workflow(
        _sparse_pca,
        ("loadings_df", "scores_df", "penalty_path_df"),
        ("sparse_pca", "loadings", "penalty_path", "convergence"),
    ),
    "modules": Workflow(
        _modules,
        ("modules_df", "module_scores_df", "module_comparison_df"),
        ("modules", "module_hubs", "module_scores"),
    ),
    "markers": Workflow(
        _markers,
        ("markers_df", "abundance_df", "cell_types_df"),
        ("markerpen", "marker_changes", "abundance"),
    ),
}
WORKFLOWS = FIRST_RELEASE | {
    "assay": Workflow(
        _assay,
        ("panel_df", "panel_types_df", "panel_pairs_df", "substitutes_df"),
        ("panel", "panel_expression", "panel_gain"),
    ),
    "validation": Workflow(
        _validation, ("panel_df", "predictions_df", "validation_df"), ("validation",)
    ),
    "programmes": Workflow(
        _programmes,
        ("modules_df", "enrichment_df", "associations_df", "preservation_df"),
        ("associations", "preservation"),
    ),
}


def assert_same(found, expected):
    """The same genes in the same order, and the same numbers but for rounding."""
    for name, table in expected.items():
        pd.testing.assert_frame_equal(
            _plain(found[name]), _plain(table), check_dtype=False, rtol=1e-5, atol=1e-7, obj=name
        )


def _plain(table):
    """Drop the differences between pandas' several types for text."""
    table = table.reset_index()
    table.columns = pd.Index(list(table.columns), dtype=object)
    return table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), object))
