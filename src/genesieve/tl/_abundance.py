"""Score each sample for each cell type."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from genesieve import _anndata
from genesieve._anndata import gene_lists
from genesieve._anndata.marker_results import score_columns, score_model
from genesieve._anndata.models import store_scores
from genesieve._core import parallel
from genesieve._core.markerpen import with_background
from genesieve._core.types import Floats
from genesieve._docs import shared_arguments
from genesieve._messages import InputError, in_python
from genesieve.io._references import Lists, as_lists


@shared_arguments
def abundance(
    adata: AnnData,
    markers: Lists | None = None,
    *,
    key: str = "markerpen",
    layer: str | None = None,
    gene_symbols: str | None = None,
    check_counts: bool = True,
    key_added: str = "abundance",
    n_jobs: int | None = None,
    progress: bool | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Score each sample for each cell type, by a mean z-score of the type's markers.

    The score is relative, and not a proportion. It is 0 for the average sample and can be
    negative. It compares samples within one cell type, never one cell type with another. Batches
    and covariates stay in it; :func:`~genesieve.tl.associate` adjusts for them.

    Refined lists are averaged with the `weight` of :func:`~genesieve.get.markers_df`, and measured
    from the mean z-score of the stored background genes. Lists given here are plainly averaged.

    Parameters
    ----------
    adata
        Samples by genes, normalised.
    markers
        A dict from each cell type to its genes, or a DataFrame or path for
        :func:`~genesieve.read_markers`. By default the lists that :func:`~genesieve.tl.markerpen`
        stored, and with them its `layer`, `gene_symbols` and design.
    key
        Where those lists are stored.
    gene_symbols
        Column of `adata.var` whose names the lists may use, beside `adata.var_names`.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets:

    `.obsm[key_added]`
        The scores, samples by cell types; :func:`~genesieve.get.abundance_df` labels them.
    `.obs["{key_added}_{cell type}"]`
        The same, for scanpy's plots. A slash in a type's name becomes an underscore.
    `.uns[key_added]["cell_types"]`, `.uns[key_added]["n_genes"]`
        The name of each column, and the number of genes behind it.
    `.uns[key_added]["model"]`
        What :func:`~genesieve.tl.predict` needs to score other samples on the same scale.
    `.uns[key_added]["params"]`
        The settings of this run.
    """
    slots = _anndata.Slots(adata, key_added, "abundance", copy, obsm=[key_added])
    if adata.n_obs == 1:
        raise InputError(
            "A score compares a sample with its cohort, but there is only one sample.",
            in_python(
                "Score it on a cohort's scale: gs.tl.predict(adata, cohort, key='abundance')."
            ),
        )
    stored: Mapping[str, Any] = {"params": {}, "background": [], "outliers": []}
    if markers is None:
        stored = _anndata.read_result(adata, key, "markerpen")
    source = _anndata.inherited(stored["params"], layer=layer, gene_symbols=gene_symbols)
    study = _anndata.inherited(stored["params"], sample_key=None, batch_key=None, covariates=None)
    names = pd.Index(_anndata.gene_names(adata, source["gene_symbols"]))
    if markers is None:
        lists, weights = _stored_weights(adata, stored["genes"], source["gene_symbols"])
        taken = stored["fits"].set_index("cell_type")["background_weight"]
    else:
        lists = gene_lists.read_lists(adata, as_lists(markers), source["gene_symbols"])
        gene_lists.warn_of_unmatched(adata, lists, source["gene_symbols"])
        weights, taken = np.zeros((adata.n_vars, len(lists))), pd.Series(dtype=float)
        for t, genes in enumerate(lists.values()):
            weights[genes.measured, t] = 1
    background = names.isin(stored["background"])

    with parallel.session(n_jobs, progress):
        expression = _anndata.read_values(
            adata,
            _anndata.read_design(adata, rows=~adata.obs_names.isin(stored["outliers"])),
            mask_var=weights.any(axis=1) | background,
            check_counts=check_counts,
            drop_outliers=markers is not None,
            **source,
        )
        columns, moments = expression.matrix.columns, expression.moments
        types = gene_lists.usable_types(lists, expression.per_gene(moments.varies, False))
        weights = weights[columns][:, [name in types for name in lists]]
        shares = taken.reindex(types, fill_value=0.0).to_numpy()
        signed = with_background(
            weights / weights.sum(axis=0), np.flatnonzero(background[columns]), shares
        )
        model = score_model(moments, signed)
        every_sample = _anndata.read_matrix(adata, source["layer"]).select(columns=columns)
        scores = model.scores(every_sample)

    record = {
        "cell_types": np.array(types, dtype=object),
        "n_genes": (weights > 0).sum(axis=0),
        "model": store_scores(model, types, adata, columns, source["gene_symbols"]),
    }
    return slots.write(
        obsm={key_added: scores},
        obs=dict(zip(score_columns(key_added, types), scores.T.copy(), strict=True)),
        uns=record | ({"fits": stored["fits"].copy()} if markers is None else {}),
        params=source | study,
        derived_from=key if markers is None else "",
    )


def _stored_weights(
    adata: AnnData, table: pd.DataFrame, gene_symbols: str | None
) -> tuple[dict[str, gene_lists.GeneList], Floats]:
    """Find the weighted genes. Those on a list must be there; dropped ones may have gone since."""
    present = table["gene"].isin(_anndata.gene_names(adata, gene_symbols))
    table = table[(table["weight"] > 0) & (present | (table["status"] != "dropped"))]
    positions = _anndata.locate_genes(adata, table["gene"], gene_symbols)
    codes, types = pd.factorize(table["cell_type"])
    weights, genes = np.zeros((adata.n_vars, len(types))), table["gene"].to_numpy()
    weights[positions, codes] = table["weight"].to_numpy()
    lists = {
        str(name): gene_lists.GeneList(genes[codes == t].tolist(), positions[codes == t])
        for t, name in enumerate(types)
    }
    return lists, weights
