"""Gene modules and their scores."""

import pandas as pd
from anndata import AnnData

from genesieve import _anndata
from genesieve._docs import shared_arguments


@shared_arguments
def modules_df(adata: AnnData, *, key: str = "gene_modules") -> pd.DataFrame:
    """Tabulate the genes of each module, best markers first.

    Parameters
    ----------
    adata
        Holds the result of :func:`~genesieve.tl.gene_modules`.

    Returns
    -------
    A row for each `module` and `gene`; no gene is in two modules.

    `weight`
        How well the gene marks this module and no other, up to 1. It is negative if the gene moves
        against the module.
    `kme`
        The gene's correlation with the module's score.
    `core`
        Whether sparse PCA selected the gene for this module. The others joined it afterwards.
    """
    return _anndata.read_result(adata, key, "gene_modules")["genes"].reset_index(drop=True)


@shared_arguments
def modules(adata: AnnData, *, key: str = "gene_modules") -> dict[str, list[str]]:
    """List the genes of each module, best markers first, as `scanpy.pl.dotplot` takes them.

    Parameters
    ----------
    adata
        Holds the result of :func:`~genesieve.tl.gene_modules`.
    """
    by_module = modules_df(adata, key=key).groupby("module", sort=False)["gene"]
    return {str(module): genes.tolist() for module, genes in by_module}


@shared_arguments
def module_scores_df(adata: AnnData, *, key: str = "gene_modules") -> pd.DataFrame:
    """Tabulate the module scores: a row for each sample and a column for each module.

    Parameters
    ----------
    adata
        Holds the result of :func:`~genesieve.tl.gene_modules`.
    """
    names = list(modules(adata, key=key))
    return pd.DataFrame(adata.obsm[f"X_{key}"], index=adata.obs_names, columns=names, copy=True)
