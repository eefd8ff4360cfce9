"""Sparse principal components, and how they were found."""

import numpy as np
import pandas as pd
from anndata import AnnData

from genesieve import _anndata
from genesieve._docs import shared_arguments


def _component_names(count: int) -> list[str]:
    return [f"SPC{number}" for number in range(1, count + 1)]


@shared_arguments
def loadings_df(adata: AnnData, *, key: str = "sparse_pca") -> pd.DataFrame:
    """Tabulate the genes of each component, strongest first.

    Parameters
    ----------
    adata
        Holds the result of :func:`~genesieve.tl.sparse_pca`.

    Returns
    -------
    `component`, `gene` and `loading`, for each loading that is not zero.
    """
    params = _anndata.read_result(adata, key, "sparse_pca", all_genes=True)["params"]
    loadings = np.asarray(adata.varm[key])
    genes, components = np.nonzero(loadings)
    order = np.lexsort((-np.abs(loadings[genes, components]), components))
    genes, components = genes[order], components[order]
    return pd.DataFrame(
        {
            "component": np.array(_component_names(loadings.shape[1]), dtype=object)[components],
            "gene": _anndata.gene_names(adata, params.get("gene_symbols"))[genes],
            "loading": loadings[genes, components],
        }
    )


@shared_arguments
def scores_df(adata: AnnData, *, key: str = "sparse_pca") -> pd.DataFrame:
    """Tabulate the scores: a row for each sample and a column for each component.

    Parameters
    ----------
    adata
        Holds the result of :func:`~genesieve.tl.sparse_pca`.
    """
    names = _component_names(len(_anndata.read_result(adata, key, "sparse_pca")["variance"]))
    return pd.DataFrame(adata.obsm[f"X_{key}"], index=adata.obs_names, columns=names, copy=True)


@shared_arguments
def penalty_path_df(adata: AnnData, *, key: str = "sparse_pca") -> pd.DataFrame:
    """Tabulate the penalties that were tried, largest first. A given penalty has one row.

    With ``n_comps="auto"`` each row is a component, with its penalty and the totals so far.

    Parameters
    ----------
    adata
        Holds the result of :func:`~genesieve.tl.sparse_pca`.

    Returns
    -------
    `penalty`, `n_genes`, `variance` and `variance_ratio` of all components together, and `chosen`.
    The other penalties were solved only to a gap of about 2%.
    """
    return _anndata.read_result(adata, key, "sparse_pca")["path"].reset_index(drop=True)


@shared_arguments
def convergence_df(adata: AnnData, *, key: str = "sparse_pca") -> pd.DataFrame:
    """Tabulate the progress of the final solve, or of the step that ended with the widest gap.

    Parameters
    ----------
    adata
        Holds the result of :func:`~genesieve.tl.sparse_pca`.

    Returns
    -------
    `seconds`, `n_iter`, `working_set` (how many genes were being solved for), `objective` and
    `gap`. The last gap is certified over all genes; the others are estimates on the working set.
    """
    return _anndata.read_result(adata, key, "sparse_pca")["history"].reset_index(drop=True)
