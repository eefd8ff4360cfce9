"""Correlations between named genes, and within modules."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from genesieve import _anndata, _arguments
from genesieve._anndata.stored_modules import chosen_modules
from genesieve._anndata.traits import not_outlying
from genesieve._core import parallel
from genesieve._core.design import recoded
from genesieve._core.matrix import Matrix, adjust, correlation, scan
from genesieve._core.types import Ints
from genesieve._docs import shared_arguments


@shared_arguments
def correlation_df(
    adata: AnnData,
    genes: Sequence[str],
    *,
    mask_obs: str | ArrayLike | None = None,
    layer: str | None = None,
    gene_symbols: str | None = None,
) -> pd.DataFrame:
    """Compute the Pearson correlations that the heat maps draw.

    Parameters
    ----------
    adata
        Samples by genes.
    genes
        The genes, in the order wanted.
    mask_obs
        The samples to use: a boolean array or the name of such a column of `adata.obs`.

    Returns
    -------
    A genes by genes table; NaN for a gene that is constant in these samples.
    """
    matrix = _anndata.read_matrix(adata, layer).select(
        rows=_anndata.read_mask(adata, "obs", mask_obs),
        columns=_anndata.locate_genes(adata, genes, gene_symbols),
    )
    with parallel.session():
        return pd.DataFrame(correlation(matrix), index=list(genes), columns=list(genes))


@shared_arguments
def module_edges_df(
    adata: AnnData,
    modules: str | Iterable[str] | None = None,
    *,
    n_genes: int | None = None,
    n_neighbors: int = 5,
    key: str = "gene_modules",
) -> pd.DataFrame:
    """List the strongest links within each module, as a network for Cytoscape.

    Save it with ``to_csv("edges.csv", index=False)``. :func:`~genesieve.get.modules_df` is the
    table of its nodes.

    Parameters
    ----------
    adata
        Holds the result of :func:`~genesieve.tl.gene_modules`.
    modules
        The modules wanted; by default all.
    n_genes
        Use only this many of each module's leading genes.
    n_neighbors
        Link each gene to this many others: those with which it correlates most, either way.

    Returns
    -------
    A row for each link, strongest first within its `module`: the genes `source` and `target`, and
    their `correlation`, with the batches and covariates of the modules removed.
    """
    n_neighbors = _arguments.integer("n_neighbors", n_neighbors, at_least=1)
    stored = _anndata.read_result(adata, key, "gene_modules")
    chosen = chosen_modules(adata, stored, modules, n_genes)
    columns = np.array([j for rows in chosen.values() for j in rows["column"]], dtype=np.intp)
    text = np.empty(0, dtype=object)
    parts = [{"source": text, "target": text, "module": text, "correlation": np.empty(0)}]
    with parallel.session():
        matrix, end = module_values(adata, stored, columns), 0
        for name, rows in chosen.items():
            r = correlation(matrix.select(columns=np.arange(end, end := end + len(rows))))
            strength = np.nan_to_num(np.abs(r))
            np.fill_diagonal(strength, 0)
            nearest = np.argsort(-strength, axis=1, kind="stable")[:, :n_neighbors]
            linked = np.zeros(r.shape, dtype=bool)
            np.put_along_axis(linked, nearest, True, axis=1)
            i, j = np.nonzero(np.triu(linked | linked.T) & (strength > 0))
            order = np.argsort(-strength[i, j], kind="stable")
            i, j, genes = i[order], j[order], rows["gene"].to_numpy(dtype=object)
            module = np.full(len(i), name, dtype=object)
            parts.append(
                {"source": genes[i], "target": genes[j], "module": module, "correlation": r[i, j]}
            )
    return pd.DataFrame({field: np.concatenate([p[field] for p in parts]) for field in parts[0]})


def module_values(
    adata: AnnData, stored: Mapping[str, Any], columns: Ints, classes: Ints | None = None
) -> Matrix:
    """Read genes as the `stored` modules did: from their layer, adjusted, and less the outliers.

    The differences between `classes`, where -1 leaves a sample out, are not adjusted away.
    """
    classes = np.zeros(adata.n_obs, dtype=np.intp) if classes is None else classes
    nuisance = _anndata.inherited(stored["params"], batch_key=None, covariates=None)
    rows = not_outlying(adata, stored) & (classes >= 0)
    design = _anndata.read_design(adata, rows=rows, **nuisance)
    matrix = _anndata.read_matrix(adata, stored["params"]["layer"]).select(design.rows, columns)
    if not design.has_nuisance:
        return matrix
    design = replace(design, classes=recoded(classes[design.rows]))
    return adjust(matrix, scan(matrix, design.classes), design)[0]
