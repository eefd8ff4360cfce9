"""Correlations between named genes, and within modules."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from genesieve import _anndata, _arguments
from genesieve._anndata import ColumnKey, Covariates
from genesieve._anndata.stored_modules import chosen_modules
from genesieve._anndata.traits import not_outlying
from genesieve._core import parallel
from genesieve._core.design import Design
from genesieve._core.matrix import Matrix, adjust, correlation, scan
from genesieve._core.types import Floats
from genesieve._docs import shared_arguments


@shared_arguments
def correlation_df(
    adata: AnnData,
    genes: Sequence[str],
    *,
    mask_obs: str | ArrayLike | None = None,
    batch_key: ColumnKey = None,
    covariates: Covariates = None,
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
    batch_key, covariates
        Columns of `adata.obs` whose effects are removed first.

    Returns
    -------
    A genes by genes table; NaN for a gene that is constant in these samples.
    """
    rows = _anndata.read_mask(adata, "obs", mask_obs)
    design = _anndata.read_design(adata, batch_key=batch_key, covariates=covariates, rows=rows)
    columns = _anndata.locate_genes(adata, genes, gene_symbols)
    matrix = _anndata.read_matrix(adata, layer).select(design.rows, columns)
    with parallel.session():
        return pd.DataFrame(_adjusted(matrix, design), index=list(genes), columns=list(genes))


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
    chosen, settings = chosen_modules(adata, stored, modules, n_genes), settings_of(stored)
    design = _anndata.read_design(
        adata,
        batch_key=settings["batch_key"],
        covariates=settings["covariates"],
        rows=not_outlying(adata, stored),
    )
    matrix = _anndata.read_matrix(adata, settings["layer"]).select(design.rows)
    text = np.empty(0, dtype=object)
    parts = [{"source": text, "target": text, "module": text, "correlation": np.empty(0)}]
    with parallel.session():
        for name, rows in chosen.items():
            r = _adjusted(matrix.select(columns=rows["column"].to_numpy()), design)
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


def settings_of(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments with which `correlation_df` reads the values as a stored result did."""
    return _anndata.inherited(
        stored["params"], batch_key=None, covariates=None, layer=None, gene_symbols=None
    )


def _adjusted(matrix: Matrix, design: Design) -> Floats:
    return correlation(adjust(matrix, scan(matrix), design)[0] if design.has_nuisance else matrix)
