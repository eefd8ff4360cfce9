"""Score each sample for each cell type."""

import numpy as np
from anndata import AnnData

from genesieve import _anndata, get
from genesieve._core import parallel
from genesieve._core.matrix import project
from genesieve.tl import _marker_input
from genesieve.tl._marker_input import Markers


def abundance(
    adata: AnnData,
    markers: Markers | None = None,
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
    """Score each sample for each cell type, by the mean z-score of the type's markers.

    The score is relative, and not a proportion. It is 0 for the average sample and can be
    negative. It compares samples within one cell type, never one cell type with another.

    Parameters
    ----------
    adata
        Samples by genes, normalised.
    markers
        A dict from each cell type to its genes, or a path for :func:`~genesieve.read_markers`. By
        default the lists that :func:`~genesieve.tl.markerpen` stored, and with them its `layer`
        and `gene_symbols`.
    key
        Where those lists are stored.
    layer
        Layer to read instead of `adata.X`.
    gene_symbols
        Column of `adata.var` whose names the lists may use, beside `adata.var_names`.
    check_counts
        Refuse values that look like raw counts.
    key_added
        Name under which the result is stored.
    n_jobs
        Number of threads; `None` uses every core.
    progress
        Show progress bars; `None` does so on a terminal or in a notebook.
    copy
        Return a modified copy and leave `adata` as it is.

    Returns
    -------
    The copy if `copy=True`, otherwise `None`. Sets:

    `.obsm[key_added]`
        The scores, samples by cell types; :func:`~genesieve.get.abundance_df` labels them.
    `.uns[key_added]["cell_types"]`, `.uns[key_added]["n_genes"]`
        The name of each column, and the number of genes behind it.
    `.uns[key_added]["params"]`
        The settings of this run.
    """
    slots = _anndata.Slots(adata, key_added, "abundance", copy)
    source = key if markers is None else ""
    if markers is None:
        params = _anndata.read_result(adata, key, "markerpen")["params"]
        markers = get.markers(adata, key=key)
        layer, gene_symbols = (
            layer or params.get("layer"),
            gene_symbols or params.get("gene_symbols"),
        )
        _anndata.locate_genes(adata, [g for genes in markers.values() for g in genes], gene_symbols)
    lists = _marker_input.read_lists(adata, markers, gene_symbols, fewest=1)
    listed = np.zeros((adata.n_vars, len(lists)), dtype=bool)
    for t, genes in enumerate(lists.values()):
        listed[genes.measured, t] = True

    with parallel.session(n_jobs, progress):
        expression = _anndata.read_values(
            adata,
            layer=layer,
            mask_var=listed.any(axis=1),
            gene_symbols=gene_symbols,
            check_counts=check_counts,
        )
        varies = expression.per_gene(expression.moments.varies, False)
        names = _marker_input.usable_types(lists, varies, fewest=1)
        members = listed[expression.matrix.columns][:, [name in names for name in lists]]
        weights = members / np.outer(np.sqrt(expression.moments.variance), members.sum(axis=0))
        scores = project(expression.matrix, expression.moments.mean, weights)

    return slots.write(
        obsm={key_added: scores},
        uns={"cell_types": np.array(names, dtype=object), "n_genes": members.sum(axis=0)},
        params={"layer": layer, "gene_symbols": gene_symbols},
        derived_from=source,
    )
